#include "comm/cuda/moe_variants.hpp"

#include <cstdlib>

#include "layer.hpp"
#include "sim/cuda/runtime.hpp"

// How ipc chooses its MoE kernels, on simulated GPUs with injected faults.
namespace moebench::test {
namespace {

using testing::Contains;
using testing::Key;
using testing::Not;
using testing::Pair;

/// While it lives, the simulator of this rank skips an operation.
struct Dropping {
  explicit Dropping(const char* operation) { drop(operation); }
  ~Dropping() { drop(""); }
  Dropping(const Dropping&) = delete;
  Dropping& operator=(const Dropping&) = delete;

  static void drop(const char* operation) {
    setenv("MOEBENCH_SIM_DROP", operation, 1);
    sim::become(sim::Machine::from_environment());
    EXPECT_EQ(cudaSetDevice(world_rank()), cudaSuccess);
  }
};

/// The choices of a new communicator, after a right round trip on each of two handles.
std::map<std::string, std::string> choices_after_use(int ranks_per_node = 0,
                                                     const MoeShape& shape = {40, 14, 3,
                                                                              Dtype::bf16}) {
  Communicator comm(MPI_COMM_WORLD,
                    {.route = "ipc", .ranks_per_node = ranks_per_node, .cores_shared = true});
  Moe moe(comm, shape, {.tokens = 4, .handles = 2});
  const std::vector<std::size_t> counts(comm.size(), 4);
  std::array batches{Batch(comm, shape, counts, 1), Batch(comm, shape, counts, 2)};
  const std::array handles{moe.dispatch(batches[0].tokens(), own_stream()),
                           moe.dispatch(batches[1].tokens(), own_stream())};
  for (const std::size_t i : {0, 1}) {
    moe.combine(handles.at(i), batches.at(i).run_experts(handles.at(i)), batches.at(i).sums(),
                own_stream());
    batches.at(i).expect_sums(comm.size());
  }
  return comm.choices();
}

constexpr const char* layer_key = "moe.bf16.hidden40.top3of14.tokens4";

TEST(MoeVariants, AllPassTheirCheck) {
  const auto choices = choices_after_use();
  EXPECT_THAT(choices, Contains(Key(layer_key)));
  EXPECT_THAT(choices, Not(Contains(Key(testing::StartsWith("fallback.moe")))));
}

TEST(MoeVariants, AFaultOnOneRankMakesAllFallBackAndSaySo) {
  const Dropping fault(world_rank() == 0 ? "bulk_store" : "");
  const auto choices = choices_after_use();
  EXPECT_THAT(choices, Contains(Pair("fallback.moe.bulk_dispatch", HasSubstr("wrong results"))));
  EXPECT_THAT(choices, Not(Contains(Key("fallback.moe.bulk_combine"))));
  EXPECT_THAT(choices, Contains(Pair(layer_key, Not(HasSubstr("bulk_dispatch")))));
}

TEST(MoeVariants, UnalignedRowsFallBackToStoresOfWords) {
  constexpr MoeShape shape{164, 14, 3, Dtype::fp8};
  const Dropping fault(world_rank() == 0 ? "rotate_lanes" : "");
  const auto choices = choices_after_use(0, shape);
  EXPECT_THAT(choices, Contains(Pair("fallback.moe.realigned", HasSubstr("wrong results"))));
  EXPECT_THAT(choices, Not(Contains(Key("fallback.moe.fused"))));
}

TEST(MoeVariants, TimingThemLeavesTheMemoryUsable) {
  // Every time then reads as 0, which is fast enough to go on timing, and no gain.
  const Dropping clock("cudaEventElapsedTime");
  for (const int ranks_per_node : {0, 2})
    EXPECT_THAT(choices_after_use(ranks_per_node), Contains(Pair(layer_key, "plain")));
}

TEST(MoeVariants, OnlyOfferedFeaturesThatSaveTimeAreKept) {
  const cuda::MoeVariant chosen = fastest_moe_variant(
      {.merged = true, .bulk_dispatch = true, .bulk_combine = true},
      [](const cuda::MoeVariant& variant) {
        return 100.0 - (variant.bulk_dispatch ? 1 : 0) - (variant.bulk_combine ? 30 : 0) +
               (variant.merged ? 10 : 0) - (variant.fused ? 50 : 0);
      });
  EXPECT_TRUE(chosen.bulk_combine);
  EXPECT_FALSE(chosen.bulk_dispatch || chosen.merged || chosen.fused);
}

}  // namespace
}  // namespace moebench::test
