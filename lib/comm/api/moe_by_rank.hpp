#pragma once

#include "comm/api/route.hpp"

namespace moebench {

/// The rank layout, on any route. The route sees a layer with one expert for each rank, which each
/// token selects at most once and with the weight 1. A route of messages sends the tokens' labels
/// in its own lists, and one with peer memory dispatches them as the rows of a second slot.
std::unique_ptr<MoeSlot> make_moe_by_rank(Route& route, const MoeRoom& room);
MemoryNeed moe_by_rank_need(const Route& route, const MoeRoom& room);

}  // namespace moebench
