#pragma once

#include "transport/peer_copies.hpp"
#include "transport/shared_window.hpp"

namespace moebench {

/// MPI messages on every edge.
std::unique_ptr<PeerCopies> make_mpi_copies(MpiRanks& comm, const CopyPlan& plan);
MemoryNeed mpi_copies_need(const CopyPlan& plan);

/// Loads and stores on the edges inside a node, and MPI messages on the others. The receiver
/// copies, so that the data really reaches its core, unless it has more edges than the sender.
std::unique_ptr<PeerCopies> make_shm_copies(MpiRanks& comm, const CopyPlan& plan,
                                            const HostTraits& host);
MemoryNeed shm_copies_need(const CopyPlan& plan, std::size_t node_ranks);

}  // namespace moebench
