#pragma once

#include "kernels/cuda/collectives.hpp"
#include "reference.hpp"

namespace moebench::testing {

/// Each rank's operands. Its input is written just before the call and its output is read just
/// after, on its own stream, so a call that starts or ends too early is seen.
class Operands {
 public:
  Operands(const std::vector<Bytes>& values, bool in_place, std::size_t skew = 0)
      : in_place_(in_place) {
    for (const Bytes& mine : values) {
      const std::size_t bytes = mine.size();
      ranks_.push_back({Memory(mine), Memory(bytes, skew), Memory(bytes, skew), Memory(bytes)});
    }
  }

  const Memory& input(int rank) const { return ranks_[rank].input; }
  const Memory& output(int rank) const { return in_place_ ? input(rank) : ranks_[rank].output; }
  Bytes result(int rank) const { return ranks_[rank].result.get(); }

  void run(VirtualRanks& ranks, int late, const VirtualRanks::Work& call) const {
    ranks.run([&](cudaStream_t stream, const cuda::Team& team) {
      if (team.rank == late) fall_behind(stream);
      copy_in_turn(stream, input(team.rank), ranks_[team.rank].fresh);
      call(stream, team);
      copy_in_turn(stream, ranks_[team.rank].result, output(team.rank));
    });
  }

 private:
  struct Buffers {
    Memory fresh, input, output, result;
  };
  bool in_place_;
  std::vector<Buffers> ranks_;
};

inline std::vector<Bytes> random_inputs(Random& random, int ranks, Dtype dtype, std::size_t count) {
  std::vector<Bytes> inputs(ranks);
  for (Bytes& input : inputs) {
    input = is_integer(dtype) ? random_bytes(random, count * size_of(dtype))
                              : random_values(random, dtype, count);
  }
  return inputs;
}

/// The inboxes of virtual ranks.
class FlaggedRanks {
 public:
  FlaggedRanks(int size, int blocks) {
    for (int rank = 0; rank < size; ++rank)
      inboxes_.of.at(rank) = memory_.emplace_back(cuda::Inboxes::bytes_each(size, blocks)).data();
  }

  cudaError_t all_reduce(cudaStream_t stream, const cuda::Team& team, cuda::Reduction reduction,
                         const std::byte* input, std::byte* output) const {
    reduction.sources.push_back(input);
    reduction.destinations.push_back(output);
    return cuda::flagged_all_reduce(stream, team, inboxes_, reduction);
  }

 private:
  std::vector<Memory> memory_;
  cuda::Inboxes inboxes_;
};

}  // namespace moebench::testing
