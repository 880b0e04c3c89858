#include "gpu_run.hpp"

namespace moebench::test {
namespace {

constexpr const char* ep_moe = "moe --backend nccl-ep --hidden 512 --experts 8 --topk 3 --tokens 5";

class SimulatedNcclEp : public testing::Test {
  void SetUp() override {
    if (!MOEBENCH_HAVE_NCCL_EP) GTEST_SKIP() << "NCCL EP was not found; set NCCL_EP_HOME";
  }
};

TEST_F(SimulatedNcclEp, BothModesPassTheChecksOrSayWhyNot) {
  const GpuRun run({2, std::string(ep_moe) + " --dtype bf16,fp8,mxfp4 --layout expert,rank"});
  ASSERT_NO_FATAL_FAILURE(run.expect_passed("nccl-ep", "dispatch,combine"));
  EXPECT_EQ(run.count({{"op", "roundtrip"}, {"status", "ok"}}), 5);
  EXPECT_THAT(run.read("summary.md"), HasSubstr("NCCL EP does not cast to mxfp4 by expert"));
}

TEST_F(SimulatedNcclEp, TheOtherBenchmarksSkipIt) {
  for (const std::string command : {"coll --op allreduce --sizes 8", "health --sizes 64K"}) {
    const GpuRun run({2, command + " --backend nccl,nccl-ep"});
    EXPECT_EQ(run.outcome().status, 0) << run.outcome().err << run.outcome().out;
    EXPECT_GT(run.count({{"backend", "nccl-ep"}, {"status", "skipped"}}), 0);
    EXPECT_EQ(run.count({{"backend", "nccl-ep"}, {"status", "ok"}}), 0);
  }
}

TEST_F(SimulatedNcclEp, AFailedCallEndsTheRunAndNamesWhatItNeeds) {
  const GpuRun run({2, ep_moe, "MOEBENCH_SIM_FAIL=ncclEpDispatch"});
  EXPECT_EQ(run.outcome().status, 3);
  EXPECT_THAT(run.outcome().err, testing::ContainsRegex("ncclEpDispatch failed.*NCCL_EP_HOME"));
}

TEST(NcclEpOnRequest, ItRunsOnlyWhereItIsNamed) {
  const GpuRun run({2, "coll --op barrier", "MOEBENCH_SIM_DRIVER=0"});
  EXPECT_GT(run.count({{"backend", "nccl"}}), 0);
  EXPECT_EQ(run.count({{"backend", "nccl-ep"}}), 0);

  const GpuRun named({2, ep_moe, "NCCL_COMM_BLOCKING=0"});
  EXPECT_EQ(named.outcome().status, 2);
  EXPECT_THAT(named.outcome().err,
              HasSubstr(MOEBENCH_HAVE_NCCL_EP ? "unset NCCL_COMM_BLOCKING" : "NCCL_EP_HOME"));
}

}  // namespace
}  // namespace moebench::test
