#include "kernels/cuda/control.hpp"

#include <atomic>

#include "cases.hpp"
#include "reference.hpp"

namespace moebench::testing {
namespace {

using cuda::Failure;
using cuda::Team;

KERNEL_CASE(control_a_barrier_waits_for_a_late_rank_when_replayed) {
  Random random(1);
  VirtualRanks ranks(3);
  const Memory fresh(64), shared(64), seen(64);
  const auto replay = ranks.capture([&](cudaStream_t stream, const Team& team) {
    if (team.rank == 2) {
      fall_behind(stream);
      copy_in_turn(stream, shared, fresh);
    }
    ok(cuda::barrier(stream, team));
    if (team.rank == 0) copy_in_turn(stream, seen, shared);
  });
  for (int turn = 0; turn < 3; ++turn) {
    fresh.put(random_bytes(random, fresh.size()));
    ranks.run(replay);
    require_equal(seen.get(), fresh.get(), "after the barrier");
  }
}

KERNEL_CASE(control_a_wait_names_the_absent_rank) {
  VirtualRanks ranks(2, 0.02);
  ranks.try_run([](cudaStream_t stream, const Team& team) {
    if (team.rank == 0) ok(cuda::barrier(stream, team));
  });
  require(ranks.failure().failure == Failure::peer_timeout && ranks.failure().peer == 1,
          "the timeout was not reported");
}

KERNEL_CASE(control_the_host_can_cancel_a_wait) {
  VirtualRanks ranks(2, 1e6);
  ranks.failure().failure = Failure::cancelled;
  ranks.try_run([](cudaStream_t stream, const Team& team) {
    if (team.rank == 0) ok(cuda::barrier(stream, team));
  });
  require(ranks.failure().failure == Failure::cancelled, "the first failure was overwritten");
}

KERNEL_CASE(control_a_gate_holds_its_stream_until_opened) {
  const auto memory = allocate_mapped(sizeof(std::uint64_t));
  auto* flag = static_cast<std::uint64_t*>(memory.get());
  VirtualRanks(1).run([&](cudaStream_t stream, const Team& team) {
    ok(cuda::gate(stream, flag, 1, team.timeout));
    require(cudaStreamQuery(stream) == cudaErrorNotReady, "the closed gate let the stream through");
    std::atomic_ref(*flag).store(1);
  });
  VirtualRanks impatient(1, 0.02);
  impatient.try_run([&](cudaStream_t stream, const Team& team) {
    ok(cuda::gate(stream, flag, 2, team.timeout));
  });
  require(impatient.failure().failure == Failure::gate_timeout, "the timeout was not reported");
}

KERNEL_CASE(control_filler_kernels_leave_memory_alone) {
  const Memory zeros(40001);
  ok(cuda::compute(nullptr, 2, blocks_each(1)));
  ok(cuda::evict(nullptr, zeros.data(), zeros.size(), blocks_each(1)));
  require_equal(zeros.get(), Bytes(zeros.size()), "the eviction buffer");
}

}  // namespace
}  // namespace moebench::testing
