#pragma once

#include <memory>
#include <vector>

#include "base/mpi/mpi_ranks.hpp"
#include "device/host_memory.hpp"
#include "gpu/cuda_device.hpp"

namespace moebench {

/// Zeroed GPU memory of each rank of a node that all its ranks can load and store, and the signals
/// with which their kernels take turns. Making and destroying it is collective.
class PeerMemory {
 public:
  /// The node is this rank's in `comm`. Sizes may differ between ranks.
  PeerMemory(CudaDevice& device, const MpiRanks& comm, std::size_t bytes);
  ~PeerMemory();
  PeerMemory(const PeerMemory&) = delete;
  PeerMemory& operator=(const PeerMemory&) = delete;

  static MemoryNeed need(std::size_t bytes);

  MpiRanks& node() const { return *node_; }
  const cuda::Team& team() const { return team_; }
  /// By local rank, and aligned to 512 bytes.
  std::byte* of(int member) const;
  std::byte* mine() const { return of(team_.rank); }

 private:
  std::unique_ptr<MpiRanks> node_;
  Buffer own_;
  std::vector<Buffer> mapped_;
  cuda::Team team_;
};

}  // namespace moebench
