#pragma once

#include "device/host_memory.hpp"
#include "transport/moe_exchange.hpp"

namespace moebench {

/// The library route: permute by destination, one MPI_Alltoallv, sort by expert, and back again.
std::unique_ptr<MoeExchange> make_mpi_moe(MpiRanks& comm, const MoeProblem& problem);
MemoryNeed mpi_moe_need(const MoeProblem& problem);

}  // namespace moebench
