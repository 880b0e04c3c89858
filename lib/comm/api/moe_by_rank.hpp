#pragma once

#include "comm/api/route.hpp"

namespace moebench {

/// The rank layout, on any route. The route sees a layer with one expert for each rank, which each
/// token selects at most once and with the weight 1. The tokens' labels go in a route's own lists,
/// or in the records that are gathered. Through peer memory they are the rows of a second slot.
std::unique_ptr<MoeSlot> make_moe_by_rank(Route& route, const MoeRoom& room);
MemoryNeed moe_by_rank_need(const Route& route, const MoeRoom& room);

}  // namespace moebench
