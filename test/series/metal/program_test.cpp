// The whole program, on the simulated GPU.

#include "support/csv.hpp"
#include "support/fixtures.hpp"
#include "support/process.hpp"

namespace moebench::test {
namespace {

using testing::StartsWith;

class SimulatedProgram : public testing::Test {
 protected:
  Outcome run(const std::string& defect, const Words& arguments = {"--shape", "3x101"}) {
    return run_program(Words{"env", "MOEBENCH_SIM_METAL_DEFECT=" + defect, MOEBENCH_METAL_SIM,
                             "--samples", "2", "--warmup", "1", "--out", scratch.path("run")} +
                       arguments);
  }
  std::size_t timed_cases(const std::string& backend, const std::string& status) {
    return where(read_csv(scratch.path("run/summary.csv")),
                 {{"backend", backend}, {"status", status}, {"shape", "3x101"}})
        .size();
  }
  Row node() { return only(read_csv(scratch.path("run/metal/fleet_summary.csv")), {}); }

  Scratch scratch;
};

TEST_F(SimulatedProgram, TimesEveryKernelAndRecordsTheGpu) {
  const Outcome outcome = run("none");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(timed_cases("metal", "ok"), 4U);
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("metal wall"), HasSubstr("metal GPU")));
  const Row row = node();
  EXPECT_EQ(row.at("chip"), "Simulated GPU");
  EXPECT_EQ(row.at("gpu_cores"), "8");
  EXPECT_EQ(row.at("library"), "runtime_msl");
  for (const char* test : {"tests_metallib", "tests_runtime_msl"})
    EXPECT_THAT(row.at(test), StartsWith("PASSED"));
  for (const char* time : {"cold_compile_s", "cold_first_call_s", "warm_compile_s"})
    EXPECT_GT(number(row, time), 0) << time;
}

TEST_F(SimulatedProgram, MarksEveryResultAsSimulated) {
  EXPECT_THAT(run("none").out, HasSubstr("SIMULATED"));
  EXPECT_THAT(scratch.read("run/summary.md"), HasSubstr("SIMULATED"));
  EXPECT_EQ(where(read_csv(scratch.path("run/summary.csv")), {{"simulated", "1"}}).size(), 12U);
  EXPECT_EQ(node().at("simulated"), "1");
  EXPECT_THAT(scratch.read("run/metal/fleet_summary.json"), HasSubstr("\"simulated\": 1"));
}

TEST_F(SimulatedProgram, FillsTheFleetsColumnsAtAReferenceShape) {
  const Outcome outcome = run("none", {"--kernel", "realized_fused", "--shape", "100x39000"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const auto cell = [&](const std::string& name) {
    return number(node(), "realized_fused@100x39000_" + name);
  };
  EXPECT_DOUBLE_EQ(cell("speedup_MT"), cell("cpuMT_ms") / cell("metal_ms"));
}

TEST_F(SimulatedProgram, WorksWithoutAMetallib) {
  EXPECT_EQ(run("no_metallib").status, 0);
  EXPECT_EQ(timed_cases("metal", "ok"), 4U);
  EXPECT_THAT(node().at("tests_metallib"), StartsWith("SKIPPED"));
}

TEST_F(SimulatedProgram, FindsAWrongResult) {
  EXPECT_EQ(run("wrong_result").status, 1);
  EXPECT_EQ(timed_cases("metal", "wrong"), 4U);
  EXPECT_EQ(timed_cases("cpu1", "ok"), 4U);
  EXPECT_THAT(node().at("tests_runtime_msl"), StartsWith("FAILED"));
}

TEST_F(SimulatedProgram, KeepsTheCpusResultsWhenTheGpuFails) {
  const Outcome outcome = run("device_error");
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.out, HasSubstr("the GPU was lost"));
  EXPECT_EQ(timed_cases("cpu1", "ok"), 4U);
  EXPECT_EQ(timed_cases("metal", "ok"), 0U);
}

}  // namespace
}  // namespace moebench::test
