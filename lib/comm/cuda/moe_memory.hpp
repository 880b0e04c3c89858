#pragma once

#include "comm/cuda/peer_memory.hpp"
#include "kernels/cuda/moe.hpp"

namespace moebench {

/// The buffers of ipc's MoE kernels on a node. Making and destroying it is collective.
class MoeMemory {
 public:
  /// Each member's rank in the job, and the rows that each rank of the job has room for.
  MoeMemory(comm::CudaDevice& device, const MpiRanks& node, const cuda::MoeSizes& sizes,
            std::span<const int> ranks, std::span<const std::size_t> capacities);
  static MemoryNeed need(const cuda::MoeSizes& sizes, int members, std::size_t capacity);

  /// A call that lacks only its tokens and its variant.
  const cuda::Moe& call() const { return call_; }
  /// All of this member's part, which starts with the workspace and ends with the outputs.
  std::span<std::byte> mine() const { return {memory_.mine(), bytes_}; }
  Dispatched buffers() const;
  const comm::Mirror<std::int32_t>& expert_counts() const { return expert_counts_; }

 private:
  std::size_t bytes_;
  PeerMemory memory_;
  comm::Mirror<std::int32_t> expert_counts_;
  cuda::Moe call_;
};

}  // namespace moebench
