#include "kernels/cuda/collectives.hpp"

#include "cases.hpp"
#include "reference.hpp"

namespace moebench::testing {
namespace {

using cuda::Shots;
using cuda::Team;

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
    ranks.run([&](cudaStream_t stream, const Team& team) {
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

std::vector<Bytes> random_inputs(Random& random, int ranks, Dtype dtype, std::size_t count) {
  std::vector<Bytes> inputs(ranks);
  for (Bytes& input : inputs) {
    input = is_integer(dtype) ? random_bytes(random, count * size_of(dtype))
                              : random_values(random, dtype, count);
  }
  return inputs;
}

KERNEL_CASE(reduce_every_type_and_operator_in_order) {
  Random random(1);
  for (const Dtype dtype : {Dtype::int8, Dtype::uint8, Dtype::int32, Dtype::int64, Dtype::fp16,
                            Dtype::bf16, Dtype::fp32, Dtype::fp64}) {
    for (const Redop op : {Redop::sum, Redop::prod, Redop::min, Redop::max, Redop::avg}) {
      const int sources = op == Redop::prod ? 3 : 11;
      const auto inputs = random_inputs(random, sources, dtype, 1003);
      const Memory output(inputs[0].size());
      cuda::Reduction reduction{
          .bytes = output.size(), .dtype = dtype, .op = op, .divisor = sources};
      std::vector<Memory> memory;
      for (const Bytes& input : inputs)
        reduction.sources.push_back(memory.emplace_back(input).data());
      reduction.destinations.push_back(output.data());
      const cudaError_t status = cuda::reduce(nullptr, reduction, blocks_each(1));
      if (op == Redop::avg && is_integer(dtype)) {
        require(status == cudaErrorInvalidValue, "an average of integers was accepted");
        continue;
      }
      ok(status);
      require_equal(output.get(), reduced(inputs, dtype, op),
                    "type " + std::to_string(static_cast<int>(dtype)) + ", operator " +
                        std::to_string(static_cast<int>(op)));
    }
  }
}

KERNEL_CASE(reduce_to_all_in_one_shot_and_in_two) {
  struct Call {
    Shots shots;
    bool in_place;
    std::size_t count;
    std::size_t skew;
  };
  Random random(2);
  for (const int size : {1, 2, 5}) {
    VirtualRanks ranks(size);
    for (const Call call : {Call{Shots::one, false, 1, 0}, Call{Shots::one, false, 9001, 0},
                            Call{Shots::two, false, 300, 2}, Call{Shots::two, true, 23003, 0}}) {
      const auto inputs = random_inputs(random, size, Dtype::bf16, call.count);
      const Operands operands(inputs, call.in_place, call.skew);
      cuda::Reduction whole{.bytes = inputs[0].size(), .dtype = Dtype::bf16};
      for (int rank = 0; rank < size; ++rank) {
        whole.sources.push_back(operands.input(rank).data());
        whole.destinations.push_back(operands.output(rank).data());
      }
      operands.run(ranks, static_cast<int>(random.below(size)),
                   [&](cudaStream_t stream, const Team& team) {
                     ok(cuda::all_reduce(stream, team, whole, call.shots, blocks_each(size)));
                   });
      const Bytes expected = reduced(inputs, Dtype::bf16, Redop::sum);
      for (int rank = 0; rank < size; ++rank) {
        require_equal(operands.result(rank), expected,
                      std::to_string(call.count) + " elements on " + std::to_string(size));
      }
    }
  }
}

KERNEL_CASE(copies_transpose_by_pushing_and_by_swapping) {
  constexpr int size = 3;
  Random random(3);
  VirtualRanks ranks(size);
  for (const std::size_t share : {2, 4096, 30002}) {
    for (const bool swap : {false, true}) {
      const auto inputs = random_inputs(random, size, Dtype::uint8, size * share);
      const Operands operands(inputs, swap);
      operands.run(ranks, swap ? 0 : 2, [&](cudaStream_t stream, const Team& team) {
        cuda::Copies copies{.swap = swap};
        for (int peer = 0; peer < size; ++peer) {
          const std::size_t first = swap && peer < team.rank ? share / 2 : 0;
          copies.list.push_back({operands.output(peer).data() + team.rank * share + first,
                                 operands.input(team.rank).data() + peer * share + first,
                                 swap ? share / 2 : share});
        }
        ok(cuda::team_copy(stream, team, copies, blocks_each(size)));
      });
      for (int rank = 0; rank < size; ++rank) {
        Bytes expected;
        for (const Bytes& input : inputs) append(expected, slice(input, rank * share, share));
        require_equal(operands.result(rank), expected, "blocks of " + std::to_string(share));
      }
    }
  }
}

KERNEL_CASE(copies_of_a_batch_follow_their_strides) {
  Random random(4);
  const Bytes values = random_bytes(random, 15000);
  const Memory from(values), wide(15300), narrow(30);
  cuda::Copies copies{.slots = 3};
  copies.list.push_back({wide.data(), from.data(), 5000, 5100, 5000});
  copies.list.push_back({narrow.data(), from.data(), 10, 10, 5000});
  ok(cuda::copy(nullptr, copies, blocks_each(1)));
  Bytes spaced, heads;
  for (std::size_t at = 0; at < values.size(); at += 5000) {
    append(spaced, slice(values, at, 5000));
    append(spaced, Bytes(100));
    append(heads, slice(values, at, 10));
  }
  require_equal(wide.get(), spaced, "the long copy");
  require_equal(narrow.get(), heads, "the short copy");
}

KERNEL_CASE(copies_of_a_ping_pong_take_turns) {
  constexpr std::size_t bytes = 5008;
  constexpr std::size_t slots = 5;
  Random random(5);
  const Bytes message = random_bytes(random, bytes);
  // Each turn passes on what the last one delivered.
  const Memory chain((slots + 1) * bytes);
  chain.put(message);
  VirtualRanks(2).run([&](cudaStream_t stream, const Team& team) {
    ok(cuda::ping_pong(stream, team, {chain.data() + bytes, chain.data(), bytes, bytes, bytes},
                       slots, team.rank == 1, blocks_each(2)));
  });
  require_equal(slice(chain.get(), slots * bytes, bytes), message, "the last message");
}

}  // namespace
}  // namespace moebench::testing
