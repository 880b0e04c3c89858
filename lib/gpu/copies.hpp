#pragma once

#include "device/host_memory.hpp"
#include "gpu/cuda_device.hpp"
#include "gpu/nccl_comm.hpp"
#include "transport/peer_copies.hpp"

namespace moebench {

// `world` has all ranks of the run. Sends and receives involve only their two ends, so every team
// can use it and none needs a communicator of its own.

/// By NCCL's sends and receives, or MPI's if `world` is null.
std::unique_ptr<PeerCopies> make_library_copies(CudaDevice& device, MpiRanks& comm, NcclComm* world,
                                                const CopyPlan& plan);
MemoryNeed library_copies_need(const CopyPlan& plan);

/// By the plan's route into peer memory, and by NCCL to other nodes. Collective.
std::unique_ptr<PeerCopies> make_ipc_copies(CudaDevice& device, MpiRanks& comm, NcclComm& world,
                                            const CopyPlan& plan, int blocks);
MemoryNeed ipc_copies_need(const CopyPlan& plan);

}  // namespace moebench
