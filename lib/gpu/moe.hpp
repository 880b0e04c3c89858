#pragma once

#include "device/host_memory.hpp"
#include "gpu/cuda_device.hpp"
#include "gpu/nccl_comm.hpp"
#include "transport/moe_exchange.hpp"

namespace moebench {

// `blocks` is the most thread blocks that a kernel may use. Making an exchange is collective.

/// The library route: permute by destination, one variable all-to-all, sort by expert, and back
/// again. The all-to-all is NCCL's, or MPI's if `nccl` is null.
std::unique_ptr<MoeExchange> make_library_moe(CudaDevice& device, MpiRanks& comm, NcclComm* nccl,
                                              const MoeProblem& problem, int blocks);
MemoryNeed library_moe_need(const MoeProblem& problem);

/// The direct route: peer memory inside a node, and each token once to another node over `nccl`.
std::unique_ptr<MoeExchange> make_ipc_moe(CudaDevice& device, MpiRanks& comm, NcclComm& nccl,
                                          const MoeProblem& problem, int blocks);
/// Collective.
MemoryNeed ipc_moe_need(const MpiRanks& comm, const MoeProblem& problem);

}  // namespace moebench
