#pragma once

#include "comm/api/route.hpp"
#include "comm/shm/hierarchy.hpp"
#include "comm/shm/shared_window.hpp"
#include "kernels/cpu/copy.hpp"

namespace moebench {

/// This rank's node, as the direct route uses it.
struct ShmNode {
  /// Those of the route, and those of them that share this rank's memory.
  MpiRanks& all;
  std::unique_ptr<MpiRanks> ranks;
  WaitPolicy wait;
  std::size_t cache_bytes = 0;
  Hierarchy hierarchy;
};

/// Inside a node, dispatch writes each row once, to its final place in its expert's rank, and
/// combine reads it from there in one pass; or else that rank pulls the token, as MoePull does. A
/// token goes to another node once, where a gateway rank pushes it and returns one partial sum.
std::unique_ptr<MoeSlot> make_shm_moe(const ShmNode& node, const MoeRoom& room,
                                      const CommOptions& options, comm::Device& host);
MemoryNeed shm_moe_need(const MpiRanks& all, const MoeRoom& room);

/// Loads and stores on the edges inside a node, and MPI messages on the others. The receiver
/// copies, so that the data really reaches its core, unless it has more edges than the sender.
std::unique_ptr<CopyBatch> make_shm_copies(const ShmNode& node, const CopyPlan& plan,
                                           const RouteInfo& route, cpu::Stores stores);

}  // namespace moebench
