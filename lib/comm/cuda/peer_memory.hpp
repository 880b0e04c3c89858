#pragma once

#include <vector>

#include "base/mpi/mpi_ranks.hpp"
#include "comm/cuda/device.hpp"

namespace moebench {

/// Zeroed GPU memory of each rank of a node that all its ranks can load and store, and the signals
/// with which their kernels take turns. Making and destroying it is collective.
class PeerMemory {
 public:
  /// `node` outlives it. Sizes may differ between ranks.
  PeerMemory(comm::CudaDevice& device, const MpiRanks& node, std::size_t bytes);
  ~PeerMemory();
  PeerMemory(const PeerMemory&) = delete;
  PeerMemory& operator=(const PeerMemory&) = delete;

  static MemoryNeed need(std::size_t bytes);

  const cuda::Team& team() const { return team_; }
  /// By local rank, and aligned to 512 bytes.
  std::byte* of(int member) const;
  std::byte* mine() const { return of(team_.rank); }

 private:
  const MpiRanks& node_;
  Buffer own_;
  std::vector<Buffer> mapped_;
  cuda::Team team_;
};

}  // namespace moebench
