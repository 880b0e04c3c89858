#include "comm/cuda/peer_memory.hpp"

#include "base/blocks.hpp"
#include "base/units.hpp"

namespace moebench {
namespace {

constexpr std::size_t signal_bytes = round_up(sizeof(cuda::Signals), 512);

/// CUDA packs smaller allocations into one block, and a handle would share all of it.
std::size_t allocation_bytes(std::size_t bytes) { return round_up(signal_bytes + bytes, 2 * mib); }

}  // namespace

PeerMemory::PeerMemory(comm::CudaDevice& device, const MpiRanks& node, std::size_t bytes)
    : node_(node),
      own_(allocate_gpu(allocation_bytes(bytes))),
      team_{.rank = node_.rank(), .size = node_.size(), .timeout = device.timeout()} {
  device.name_team(node_.world_ranks());
  // Peers may write as soon as they have the handle.
  device.clear(own_.get(), signal_bytes + bytes);
  cudaIpcMemHandle_t handle{};
  if (team_.size > 1) check_cuda(cudaIpcGetMemHandle(&handle, own_.get()), "cudaIpcGetMemHandle");
  const std::vector<cudaIpcMemHandle_t> handles = node_.all_gather(handle);
  for (int member = 0; member < team_.size; ++member) {
    void* base = own_.get();
    if (member != team_.rank) {
      check_cuda(cudaIpcOpenMemHandle(&base, handles[member], cudaIpcMemLazyEnablePeerAccess),
                 "cudaIpcOpenMemHandle");
      mapped_.emplace_back(static_cast<std::byte*>(base), [](std::byte* data) {
        if (may_free_collectively()) cudaIpcCloseMemHandle(data);
      });
    }
    team_.signals.at(member) = static_cast<cuda::Signals*>(base);
  }
}

PeerMemory::~PeerMemory() {
  // Queued kernels may still use a peer's memory.
  if (may_free_collectively()) cudaDeviceSynchronize();
  mapped_.clear();
  // Memory must not be freed while a peer has it open.
  if (may_free_collectively()) MPI_Barrier(node_.handle());
}

MemoryNeed PeerMemory::need(std::size_t bytes) {
  return {.gpu_bytes = static_cast<double>(allocation_bytes(bytes))};
}

std::byte* PeerMemory::of(int member) const {
  return reinterpret_cast<std::byte*>(team_.signals.at(member)) + signal_bytes;
}

}  // namespace moebench
