#include "comm/cuda/peer_memory.hpp"

#include "base/blocks.hpp"
#include "base/units.hpp"

namespace moebench {
namespace {

constexpr std::size_t signal_bytes = round_up(sizeof(cuda::Signals), 512);

/// CUDA packs smaller allocations into one block, and a handle would share all of it.
std::size_t allocation_bytes(std::size_t bytes) { return round_up(signal_bytes + bytes, 2 * mib); }

}  // namespace

PeerMemory::PeerMemory(comm::CudaDevice& device, const MpiRanks& node, std::size_t bytes,
                       bool multicast)
    : node_(node), team_{.rank = node_.rank(), .size = node_.size(), .timeout = device.timeout()} {
  device.name_team(node_.world_ranks());
  if (team_.size > 1 && (device.nvlink.fabric || multicast))
    share_virtually(device, allocation_bytes(bytes), multicast);
  if (!virtual_) own_ = allocate_gpu(allocation_bytes(bytes));
  // Peers may write as soon as the next collective call has ended.
  device.clear(virtual_ ? virtual_->of(team_.rank) : own_.get(), signal_bytes + bytes);
  virtual_ ? check_mpi(MPI_Barrier(node_.handle()), "MPI_Barrier") : open_ipc_handles();
}

void PeerMemory::share_virtually(comm::CudaDevice& device, std::size_t bytes, bool multicast) {
  virtual_ = std::make_unique<comm::VirtualMemory>(node_, device.nvlink.fabric);
  std::string failure = virtual_->share(bytes);
  if (!failure.empty()) {
    virtual_.reset();
    if (device.nvlink.fabric) throw Refusal(failure);
  } else if (multicast) {
    failure = virtual_->bind_multicast();
  }
  if (!failure.empty()) device.record_fallback("multicast", failure);
  for (int member = 0; virtual_ && member < team_.size; ++member)
    team_.signals.at(member) = reinterpret_cast<cuda::Signals*>(virtual_->of(member));
}

void PeerMemory::open_ipc_handles() {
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

std::byte* PeerMemory::multicast() const {
  const bool bound = virtual_ && virtual_->multicast() != nullptr;
  return bound ? virtual_->multicast() + signal_bytes : nullptr;
}

}  // namespace moebench
