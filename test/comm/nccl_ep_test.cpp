#include "layer.hpp"

// On the stand-in for NCCL EP, with 2 simulated SMs and 3 ranks.

namespace moebench::test {
namespace {

class NcclEpLayouts : public testing::TestWithParam<MoeLayout> {
 protected:
  Batch batch(const std::vector<std::size_t>& counts, std::uint64_t seed,
              const std::function<void(int, std::vector<std::int32_t>&)>& route = {}) {
    Batch made(comm, shape, counts, seed, route);
    made.layout = GetParam();
    return made;
  }

  void expect_roundtrip(Moe& moe, Batch one, bool own_outputs = false) {
    const Dispatched handle = moe.dispatch(one.tokens(), own_stream());
    moe.combine(handle, one.run_experts(handle, own_outputs), one.sums(), own_stream());
    one.expect_sums(1);
  }

  Communicator comm{MPI_COMM_WORLD, {.route = "nccl-ep", .cores_shared = true}};
  MoeShape shape{.hidden = 512, .experts = 12, .topk = 3};
};

TEST_P(NcclEpLayouts, APlainCallerGetsOurOrder) {
  std::vector dtypes{Dtype::bf16, Dtype::fp16, Dtype::fp32};
  // By expert, FP8's scales are NCCL EP's own, and may differ from ours in their last bit.
  if (GetParam() == MoeLayout::rank) dtypes.insert(dtypes.end(), {Dtype::fp8, Dtype::nvfp4});
  for (const Dtype dtype : dtypes) {
    shape.dtype = dtype;
    Moe moe(comm, shape, {.tokens = 4 + static_cast<std::size_t>(comm.rank())}, GetParam());
    expect_roundtrip(moe, batch({4, 0, 6}, 1));
    expect_roundtrip(moe, batch({1, 5, 2}, 2), true);
  }
}

TEST_P(NcclEpLayouts, HandlesInterleave) {
  Moe moe(comm, shape, {.tokens = 5, .handles = 2}, GetParam());
  Batch first = batch({5, 3, 4}, 3);
  Batch second = batch({2, 5, 5}, 4);
  const Dispatched one = moe.start_dispatch(first.tokens(), own_stream());
  const Dispatched two = moe.start_dispatch(second.tokens(), own_stream());
  moe.finish(one, own_stream());
  moe.start_combine(one, first.run_experts(one), first.sums(), own_stream());
  moe.finish(two, own_stream());
  moe.combine(two, second.run_experts(two), second.sums(), own_stream());
  moe.finish(one, own_stream());
  first.expect_sums(1);
  second.expect_sums(1);
}

TEST_P(NcclEpLayouts, TheConverterTakesOurWorkOutOfDispatchAndCombine) {
  Moe moe(comm, shape, {.tokens = 5}, GetParam());
  Batch one = batch({5, 5, 5}, 5);
  MoeConverter& converter = *moe.converter();
  converter.before_dispatch(one.tokens(), own_stream());
  const Dispatched handle = moe.dispatch(one.tokens(), own_stream());
  EXPECT_THAT(downloaded(handle.origins, 2), testing::Each(RowOrigin{0, 0}));
  EXPECT_THROW(moe.combine(handle, handle.outputs, one.sums(), own_stream()),
               std::invalid_argument);
  converter.after_dispatch(handle);
  one.run_experts(handle);
  converter.before_combine(handle);
  // It has the outputs already.
  moe.combine(handle, nullptr, one.sums(), own_stream());
  converter.after_combine(handle);
  one.expect_sums(1);
}

TEST_P(NcclEpLayouts, InputThatWouldBreakItIsRefusedOnAllRanks) {
  Moe moe(comm, shape, {.tokens = 4, .rows = 9}, GetParam());
  const auto expect_refusal = [&](const Batch& bad, const char* reason) {
    EXPECT_THAT([&] { moe.dispatch(bad.tokens(), own_stream()); },
                testing::ThrowsMessage<Refusal>(HasSubstr(reason)));
  };
  expect_refusal(batch({1, 5, 1}, 6), "rank 1 has more tokens");
  expect_refusal(batch({1, 1, 1}, 6, [](int rank, auto& ids) { ids[0] = rank == 2 ? 12 : -1; }),
                 "rank 2 names an expert");
  expect_refusal(batch({1, 1, 1}, 6, [](int rank, auto& ids) { ids = {7, 3, rank == 0 ? 7 : 0}; }),
                 "one expert twice");
  const auto crowd = [](int /*rank*/, std::vector<std::int32_t>& ids) {
    for (std::size_t i = 0; i < ids.size(); ++i) ids[i] = i % 3 == 0 ? 5 : -1;
  };
  expect_refusal(batch({4, 3, 3}, 6, crowd), "rank 1 would get more rows");
  expect_roundtrip(moe, batch({3, 3, 3}, 6, crowd));
}

INSTANTIATE_TEST_SUITE_P(, NcclEpLayouts, testing::Values(MoeLayout::expert, MoeLayout::rank));

TEST(NcclEp, LayersThatItDoesNotTakeAreRefused) {
  struct Case {
    MoeShape shape;
    MoeLayout layout;
    const char* reason;
    std::size_t tokens = 4;
  };
  Communicator comm(MPI_COMM_WORLD, {.route = "nccl-ep", .cores_shared = true});
  for (const Case& bad :
       std::vector<Case>{{{512, 8, 2}, MoeLayout::expert, "same number of experts"},
                         {{512, 36, 33}, MoeLayout::rank, "top-k of up to 32"},
                         {{512, 12, 2}, MoeLayout::rank, "8192 tokens", 8193},
                         {{2880, 12, 2}, MoeLayout::expert, "multiple of 512"},
                         {{512, 12, 2, Dtype::mxfp4}, MoeLayout::expert, "does not cast to mxfp4"},
                         {{512, 30, 2}, MoeLayout::expert, "at least 3 blocks"},
                         {{512, 24, 24}, MoeLayout::expert, "top-k of up to 23"},
                         {{12288, 24, 2}, MoeLayout::expert, "up to 23 KiB"},
                         {{128, 12, 2, Dtype::fp8}, MoeLayout::rank, "multiples of 16 bytes"},
                         {{8704, 12, 2}, MoeLayout::rank, "up to 16 KiB"},
                         {{512, 6, 2}, MoeLayout::rank, "multiple of 4 experts"}}) {
    const auto refuses = testing::ThrowsMessage<Refusal>(HasSubstr(bad.reason));
    EXPECT_THAT([&] { Moe::need(comm, bad.shape, {bad.tokens}, bad.layout); }, refuses);
    EXPECT_THAT([&] { Moe(comm, bad.shape, {bad.tokens}, bad.layout); }, refuses);
  }
}

}  // namespace
}  // namespace moebench::test
