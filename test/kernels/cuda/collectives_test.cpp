#include "kernels/cuda/collectives.hpp"

#include "cases.hpp"
#include "operands.hpp"
#include "reference.hpp"

namespace moebench::testing {
namespace {

using cuda::Shots;
using cuda::Team;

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

KERNEL_CASE(reduce_with_flags_every_type_at_any_alignment) {
  Random random(6);
  int turn = 0;
  for (const int size : {1, 3, 9}) {
    VirtualRanks ranks(size);
    const FlaggedRanks flagged(size, 2);
    for (const Dtype dtype : {Dtype::int8, Dtype::uint8, Dtype::int32, Dtype::int64, Dtype::fp16,
                              Dtype::bf16, Dtype::fp32, Dtype::fp64}) {
      const auto op = static_cast<Redop>(++turn % (is_integer(dtype) ? 4 : 5));
      if (op == Redop::prod && size > 3) continue;
      const auto inputs =
          random_inputs(random, size, dtype, 1 + random.below(4096 / size_of(dtype)));
      const Operands operands(inputs, turn % 2 == 0, turn % 3 * size_of(dtype));
      operands.run(ranks, turn % size, [&](cudaStream_t stream, const Team& team) {
        ok(flagged.all_reduce(
            stream, team, {.bytes = inputs[0].size(), .dtype = dtype, .op = op, .divisor = size},
            operands.input(team.rank).data(), operands.output(team.rank).data()));
      });
      for (int rank = 0; rank < size; ++rank)
        require_equal(operands.result(rank), reduced(inputs, dtype, op),
                      "call " + std::to_string(turn));
    }
  }
}

KERNEL_CASE(reduce_with_flags_back_to_back_from_a_graph) {
  constexpr int size = 3;
  // The sizes differ in their blocks, so that the blocks' epochs drift apart.
  const std::vector<std::size_t> counts{1024, 3, 600, 1024, 512};
  Random random(7);
  VirtualRanks ranks(size, 5);
  const FlaggedRanks flagged(size, 2);
  std::vector<Memory> values;
  values.reserve(size);
  for (int rank = 0; rank < size; ++rank) values.emplace_back(4096);
  const auto replay = ranks.capture([&](cudaStream_t stream, const Team& team) {
    std::byte* own = values[team.rank].data();
    for (const std::size_t count : counts) {
      if (team.rank == static_cast<int>(count % size)) fall_behind(stream);
      ok(flagged.all_reduce(stream, team, {.bytes = 4 * count}, own, own));
      if (count == 600) ok(cuda::barrier(stream, team));
    }
  });
  for (int turn = 0; turn < 3; ++turn) {
    const auto inputs = random_inputs(random, size, Dtype::fp32, 1024);
    for (int rank = 0; rank < size; ++rank) values[rank].put(inputs[rank]);
    ranks.run(replay);
    std::vector<Bytes> expected = inputs;
    for (const std::size_t count : counts) {
      const Bytes sums = reduced(expected, Dtype::fp32, Redop::sum);
      for (Bytes& own : expected) std::copy_n(sums.begin(), 4 * count, own.begin());
    }
    for (int rank = 0; rank < size; ++rank)
      require_equal(values[rank].get(), expected[rank], "the sums");
  }
}

KERNEL_CASE(reduce_with_flags_names_the_absent_rank) {
  VirtualRanks ranks(2, 0.02);
  const FlaggedRanks flagged(2, 1);
  const Memory values(4);
  ranks.try_run([&](cudaStream_t stream, const Team& team) {
    if (team.rank == 0)
      ok(flagged.all_reduce(stream, team, {.bytes = 4}, values.data(), values.data()));
  });
  require(ranks.failure().failure == cuda::Failure::peer_timeout && ranks.failure().peer == 1,
          "the timeout was not reported");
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
