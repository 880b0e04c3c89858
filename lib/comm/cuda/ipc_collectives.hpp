#pragma once

#include "comm/api/peer_buffers.hpp"
#include "comm/cuda/peer_memory.hpp"
#include "kernels/cuda/collectives.hpp"

namespace moebench {

/// Collectives by loads and stores in peer memory, for the ranks of one node. The hosts tell each
/// other where the operands lie, and then each queues one kernel.
class IpcCollectives {
 public:
  /// Collective.
  IpcCollectives(comm::CudaDevice& device, const MpiRanks& node, PeerBuffers& buffers);

  /// Finds every member's operands, growing the staging area if need be. Collective.
  void meet(const Call& call);
  void run(const Call& call, Stream stream);

 private:
  cudaError_t launch(const Call& call, Stream stream) const;
  cuda::Reduction reduction(const Call& call) const;
  /// The input of `source` goes to `offset` in every output.
  cuda::Reduction spread(const Call& call, int source, std::size_t offset) const;
  cuda::Copies blocks(const Call& call) const;
  cuda::Copies transpose(const Call& call) const;

  comm::CudaDevice& device_;
  const MpiRanks& node_;
  PeerBuffers& buffers_;
  PeerMemory signals_;
  std::array<std::byte*, cuda::most_peers> inputs_{};
  std::array<std::byte*, cuda::most_peers> outputs_{};
  /// In an alltoallv, where each member wants the block from this rank.
  std::array<std::size_t, cuda::most_peers> offsets_{};
};

}  // namespace moebench
