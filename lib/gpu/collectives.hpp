#pragma once

#include "device/host_memory.hpp"
#include "gpu/cuda_device.hpp"
#include "gpu/nccl_comm.hpp"
#include "transport/collective.hpp"

namespace moebench {

/// NCCL's call, or grouped sends and receives where it has none. With `window`, the buffers are a
/// symmetric window. Collective.
std::unique_ptr<CollectiveRunner> make_nccl_collective(CudaDevice& device, NcclComm& nccl, int rank,
                                                       const Collective& call, std::size_t slots,
                                                       bool window);
/// How the call differs from NCCL's plain one; usually empty.
std::string nccl_collective_note(const Collective& call);

/// Loads and stores in peer memory, for ranks of one node. Collective.
std::unique_ptr<CollectiveRunner> make_ipc_collective(CudaDevice& device, const MpiRanks& comm,
                                                      const Collective& call, std::size_t slots,
                                                      int blocks);

/// A rank cannot receive into the bytes that it is sending, so these calls go through a copy.
inline std::size_t staging_bytes(const Collective& call) {
  return call.in_place && (transposes(call.op) || call.op == CollOp::sendrecv) ? call.size_bytes
                                                                               : 0;
}

/// A rank's memory is its slots and then its staging.
inline std::size_t collective_bytes(const Collective& call, std::size_t slots) {
  return slots * call.slot_bytes() + staging_bytes(call);
}

}  // namespace moebench
