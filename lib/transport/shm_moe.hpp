#pragma once

#include "transport/moe_exchange.hpp"
#include "transport/shared_window.hpp"

namespace moebench {

/// The direct route. Inside a node, dispatch writes each row once, to its final place in its
/// expert's rank, and combine reads it from there in one pass. A token goes to another node once,
/// where a gateway rank does the same on its behalf and returns one partial sum.
std::unique_ptr<MoeExchange> make_shm_moe(MpiRanks& comm, const MoeProblem& problem,
                                          const HostTraits& host);
MemoryNeed shm_moe_need(const MpiRanks& comm, const MoeProblem& problem);

}  // namespace moebench
