#pragma once

#include <vector>

#include "base/mpi/mpi_ranks.hpp"
#include "comm/cuda/device.hpp"
#include "comm/cuda/virtual_memory.hpp"

namespace moebench {

/// Zeroed GPU memory of each rank of a node that all its ranks can load and store, and the signals
/// with which their kernels take turns. Making and destroying it is collective.
class PeerMemory {
 public:
  /// `node` outlives it. Sizes may differ between ranks. If `multicast` cannot be had, the device
  /// records why. Throws Refusal on all the node's ranks if its fabric handles fail.
  PeerMemory(comm::CudaDevice& device, const MpiRanks& node, std::size_t bytes,
             bool multicast = false);
  ~PeerMemory();
  PeerMemory(const PeerMemory&) = delete;
  PeerMemory& operator=(const PeerMemory&) = delete;

  static MemoryNeed need(std::size_t bytes);

  const cuda::Team& team() const { return team_; }
  /// By local rank, and aligned to 512 bytes.
  std::byte* of(int member) const;
  std::byte* mine() const { return of(team_.rank); }
  /// The address of all members' bytes at once, or null.
  std::byte* multicast() const;

 private:
  void share_virtually(comm::CudaDevice& device, std::size_t bytes, bool multicast);
  void open_ipc_handles();

  const MpiRanks& node_;
  /// Either this, or the next two.
  std::unique_ptr<comm::VirtualMemory> virtual_;
  Buffer own_;
  std::vector<Buffer> mapped_;
  cuda::Team team_;
};

}  // namespace moebench
