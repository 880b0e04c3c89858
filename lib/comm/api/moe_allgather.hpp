#pragma once

#include "comm/api/route.hpp"

namespace moebench {

/// MoeRoute::allgather, over the collectives of any route. Ranks are padded to the most tokens that
/// one has in the dispatch. On a GPU all of it is only queued.
std::unique_ptr<MoeSlot> make_moe_allgather(Route& route, const MoeRoom& room);
/// Of each slot, and what the slots of a Moe need once between them.
MemoryNeed moe_allgather_need(const Route& route, const MoeRoom& room);
MemoryNeed moe_allgather_common_need(const Route& route, const MoeRoom& room);

/// The expert layout, on the way that the room names.
inline std::unique_ptr<MoeSlot> make_moe_by_expert(Route& route, const MoeRoom& room) {
  return room.gathers ? make_moe_allgather(route, room) : route.make_moe(room);
}
inline MemoryNeed moe_by_expert_need(const Route& route, const MoeRoom& room) {
  return room.gathers ? moe_allgather_need(route, room) : route.moe_need(room);
}

}  // namespace moebench
