#pragma once

#include "comm/api/peer_buffers.hpp"
#include "comm/cuda/peer_memory.hpp"
#include "kernels/cuda/collectives.hpp"

namespace moebench {

/// Collectives by loads and stores in peer memory, for the ranks of one node. The hosts tell each
/// other where the operands lie, and then each queues one kernel. A flagged all-reduce needs no
/// telling.
class IpcCollectives {
 public:
  /// Collective.
  IpcCollectives(comm::CudaDevice& device, const MpiRanks& node, PeerBuffers& buffers);

  /// Of the inboxes.
  static MemoryNeed need(int ranks, int blocks);

  /// Chooses a kernel and finds what it works on. Collective.
  void prepare(const Call& call);
  void run(const Call& call, Stream stream);

 private:
  /// Finds every member's operands, growing the staging area if need be.
  void meet(const Call& call);
  cudaError_t all_reduce(const Call& call, Stream stream) const;
  cudaError_t launch(const Call& call, Stream stream) const;
  cuda::Reduction reduction(const Call& call) const;
  /// The input of `source` goes to `offset` in every output.
  cuda::Reduction spread(const Call& call, int source, std::size_t offset) const;
  cuda::Copies blocks(const Call& call) const;
  cuda::Copies transpose(const Call& call) const;

  comm::CudaDevice& device_;
  const MpiRanks& node_;
  PeerBuffers& buffers_;
  /// The signals, and the inboxes.
  PeerMemory signals_;
  cuda::Inboxes inboxes_;
  /// Null until the first all-reduce.
  const comm::AllReducePlan* plan_ = nullptr;
  comm::AllReduce kernel_ = comm::AllReduce::two_shot;
  /// Null unless all members' operands lie alike in memory that has such an address.
  std::byte* multicast_input_ = nullptr;
  std::byte* multicast_output_ = nullptr;
  std::array<std::byte*, cuda::most_peers> inputs_{};
  std::array<std::byte*, cuda::most_peers> outputs_{};
  /// In an all-to-all, where each member wants the block from this rank.
  std::vector<std::size_t> offsets_;
};

}  // namespace moebench
