#pragma once

#include "transport/collective.hpp"
#include "transport/shared_window.hpp"

namespace moebench {

/// The direct route, on buffers in a shared window.
std::unique_ptr<CollectiveRunner> make_shm_collective(MpiRanks& comm, const Collective& collective,
                                                      std::size_t slots, const HostTraits& host);
MemoryNeed shm_collective_need(const Collective& collective, std::size_t slots,
                               std::size_t node_ranks);

}  // namespace moebench
