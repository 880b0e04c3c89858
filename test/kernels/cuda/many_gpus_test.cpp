#include "cases.hpp"
#include "kernels/cuda/collectives.hpp"
#include "operands.hpp"
#include "sim/cuda/multicast.hpp"

// What one real GPU cannot run: a multicast address needs several, and it has too few queues for
// the ranks of a whole domain.

namespace moebench::testing {
namespace {

using cuda::Team;

KERNEL_CASE(reduce_in_the_switch) {
  constexpr int size = 3;
  Random random(8);
  VirtualRanks ranks(size);
  for (const Dtype dtype : {Dtype::fp32, Dtype::bf16, Dtype::fp16}) {
    for (const bool in_place : {false, true}) {
      const auto inputs = random_inputs(random, size, dtype, in_place ? 53'000 : 8);
      const Operands operands(inputs, in_place);
      std::vector<std::byte*> from, to;
      for (int rank = 0; rank < size; ++rank) {
        from.push_back(operands.input(rank).data());
        to.push_back(operands.output(rank).data());
      }
      const Memory input(inputs[0].size()), output(input.size());
      const sim::MulticastRange all_inputs(input.data(), input.size(), from);
      const sim::MulticastRange all_outputs(output.data(), output.size(), to);
      cuda::Reduction multicast{.bytes = input.size(), .dtype = dtype};
      multicast.sources.push_back(input.data());
      multicast.destinations.push_back(output.data());
      operands.run(ranks, 2, [&](cudaStream_t stream, const Team& team) {
        ok(cuda::switch_all_reduce(stream, team, multicast, 2));
      });
      for (int rank = 0; rank < size; ++rank)
        require_equal(operands.result(rank), reduced(inputs, dtype, Redop::sum), "the sums");
    }
  }
}

// The host has no room for the fibers of 72 full blocks, so the barrier is a kernel of its own
// here.
KERNEL_CASE(reduce_in_a_whole_domain) {
  constexpr int size = cuda::most_peers;
  Random random(9);
  VirtualRanks ranks(size);
  const FlaggedRanks flagged(size, 1);
  const auto inputs = random_inputs(random, size, Dtype::fp32, 4);
  const Bytes sums = reduced(inputs, Dtype::fp32, Redop::sum);
  const Operands pulled(inputs, false), sent(inputs, true);
  cuda::Reduction whole{.bytes = sums.size()};
  for (int rank = 0; rank < size; ++rank) {
    whole.sources.push_back(pulled.input(rank).data());
    whole.destinations.push_back(pulled.output(rank).data());
  }
  pulled.run(ranks, size - 1, [&](cudaStream_t stream, const Team& team) {
    ok(cuda::barrier(stream, team));
    if (team.rank == 40) ok(cuda::reduce(stream, whole, 1));
    ok(cuda::barrier(stream, team));
  });
  sent.run(ranks, size - 1, [&](cudaStream_t stream, const Team& team) {
    std::byte* own = sent.input(team.rank).data();
    ok(flagged.all_reduce(stream, team, {.bytes = sums.size()}, own, own));
  });
  for (int rank = 0; rank < size; ++rank) {
    require_equal(pulled.result(rank), sums, "between barriers");
    require_equal(sent.result(rank), sums, "with flags");
  }
}

}  // namespace
}  // namespace moebench::testing
