#include <algorithm>

#include "base/strings.hpp"
#include "record/keys.hpp"
#include "record/run_directory.hpp"
#include "report/report.hpp"
#include "support/csv.hpp"
#include "support/fixtures.hpp"
#include "text/json.hpp"

namespace moebench::test {
namespace {

CaseRecord timed(const std::string& backend, std::vector<double> times_us, Texts axes = {}) {
  axes["shape"] = "1000x390";
  return {.key = {"primitives", "garch_nll_P64", backend, 1, 1, "fp32", 1560000, axes},
          .participants = 1,
          .status = Status::ok,
          .series = {{keys::time_us, {Fold::slowest, std::move(times_us)}}}};
}

class Fleet : public ::testing::Test {
 protected:
  void add_run(const Texts& environment, const std::vector<CaseRecord>& cases) {
    runs_.emplace_back(scratch_.path(fmt::format("run{}", runs_.size())));
    finish_rank(
        *start_rank(runs_.back(), {.ranks = 1, .environment = environment, .cases = cases}));
  }
  Rows rows() {
    report_ = write_report(runs_, scratch_.path("out"));
    return read_csv(scratch_.path("out/metal/fleet_summary.csv"));
  }

  Scratch scratch_;
  std::vector<std::filesystem::path> runs_;
  Report report_;
};

TEST_F(Fleet, HasARowForEachNodeWithMediansAndSpeedUps) {
  add_run({{"node_name", "mini"},
           {"chip", "Apple M2"},
           {"cpu_threads", "8"},
           {"gpu_cores", "10"},
           {"os", "14.10"},
           {"mem_bytes", "17070000000"},
           {"tests_runtime_msl", "PASSED"},
           {"cold_compile_s", "0.123456789012"}},
          {timed("cpu1", {9000, 1000, 2000}), timed("cpu-mt", {500, 1500}), timed("metal", {300})});
  add_run({{"node_name", "=dead"}}, {});
  const Rows table = rows();
  ASSERT_EQ(table.size(), 2U);
  const Row mini = only(table, {{"node", "mini"}, {"status", "ok"}, {"macos", "14.10"}});
  EXPECT_EQ(mini.at("mem_gb"), "16");
  EXPECT_EQ(mini.at("garch_nll_P64@1000x390_cpu1_ms"), "2");
  EXPECT_EQ(number(mini, "garch_nll_P64@1000x390_speedup_MT"), 1 / 0.3);
  EXPECT_EQ(mini.at("rolling_sumsq@1000x3900_metal_ms"), "");
  EXPECT_EQ(mini.at("cold_compile_s"), "0.123456789012");
  EXPECT_EQ(mini.at("n_bench_records"), "6");
  EXPECT_EQ(mini.at("tests_metallib"), "?");
  EXPECT_EQ(only(table, {{"status", "no results"}}).at("node"), "'=dead");
  EXPECT_THAT(report_.text, AllOf(HasSubstr("Fleet of 2 nodes"), HasSubstr("3.33x")));

  const auto header = split(split(scratch_.read("out/metal/fleet_summary.csv"), '\n')[0], ',');
  EXPECT_EQ(join(std::span(header).first(6), " "), "chip cpu_threads gpu_cores macos mem_gb node");
  EXPECT_TRUE(std::is_sorted(header.begin() + 6, header.end()));
  EXPECT_EQ(header.size(), 6U + 8 + 6 * 4);

  const Json json = Json::parse(scratch_.read("out/metal/fleet_summary.json"));
  ASSERT_EQ(json.size(), 2U);
  EXPECT_EQ(json[0].size(), header.size());
  EXPECT_EQ(json[0].at("node"), "=dead");
  EXPECT_TRUE(json[0].at("chip").is_null());
  EXPECT_EQ(json[1].at("macos"), "14.10");
  EXPECT_EQ(json[1].at("gpu_cores"), 10);
}

TEST_F(Fleet, AnImportHoldsManyNodes) {
  add_run({{"fleet.node.a.local", "1"}, {"fleet.chip.a.local", "M1"}, {"fleet.node.b", "1"}},
          {timed("metal", {250}, {{"node", "a.local"}})});
  const Rows table = rows();
  EXPECT_EQ(
      only(table, {{"node", "a.local"}, {"chip", "M1"}}).at("garch_nll_P64@1000x390_metal_ms"),
      "0.25");
  EXPECT_EQ(only(table, {{"node", "b"}}).at("status"), "no results");
}

TEST_F(Fleet, AnImportedVerdictFailsHoweverItIsWorded) {
  const Texts statuses{{"FAILED", "wrong"},
                       {"SOME TESTS FAILED", "wrong"},
                       {"3 failures", "wrong"},
                       {"0 passed, 10 failed", "wrong"},
                       {"passed: 0, failed: 4", "wrong"},
                       {"2 failed, 0 skipped", "wrong"},
                       {"ALL PASSED", "ok"},
                       {"12 passed, 0 failed", "ok"},
                       {"passed=12 failed=0", "ok"},
                       {"100% tests passed, 0 tests failed out of 9", "ok"},
                       {"no failures", "ok"},
                       {"PASSED (0 failures)", "ok"}};
  Texts environment;
  for (const auto& [verdict, status] : statuses)
    environment["fleet.tests_metallib." + verdict] = verdict;
  add_run(environment, {});
  const Rows table = rows();
  for (const auto& [verdict, status] : statuses)
    EXPECT_EQ(only(table, {{"node", verdict}}).at("status"), status) << verdict;
}

TEST_F(Fleet, TheLatestRunOfANodeCountsButOtherHardwareIsAnotherNode) {
  add_run({{"node_name", "mac"}, {"chip", "M1"}, {"started", "2"}}, {timed("cpu1", {2000})});
  add_run({{"node_name", "mac"}, {"chip", "M1"}, {"started", "1"}},
          {timed("cpu1", {1000}), timed("metal", {500})});
  add_run({{"node_name", "mac"}, {"chip", "M4"}, {"started", "3"}}, {timed("cpu1", {3000})});
  const Rows table = rows();
  EXPECT_EQ(only(table, {{"node", "mac"}}).at("garch_nll_P64@1000x390_cpu1_ms"), "2");
  EXPECT_EQ(only(table, {{"node", "mac"}}).at("garch_nll_P64@1000x390_metal_ms"), "0.5");
  EXPECT_EQ(only(table, {{"node", "mac (2)"}}).at("chip"), "M4");
  EXPECT_THAT(report_.text, HasSubstr("mac is 2 runs"));
}

TEST_F(Fleet, ALaterSelfTestReplacesAFailedOne) {
  add_run({{"node_name", "mac"}, {"tests_runtime_msl", "FAILED: x"}, {"started", "1"}},
          {{.key = {"primitives", "tests_runtime_msl", "metal"},
            .participants = 1,
            .status = Status::wrong}});
  EXPECT_EQ(rows().at(0).at("status"), "wrong");
  add_run({{"node_name", "mac"}, {"tests_runtime_msl", "PASSED"}, {"started", "2"}}, {});
  EXPECT_EQ(rows().at(0).at("status"), "ok");
}

TEST_F(Fleet, AWrongResultHasNoTimeAndASimulatedOneIsMarked) {
  CaseRecord wrong = timed("metal", {100});
  wrong.status = Status::wrong;
  add_run({{"node_name", "a"}}, {timed("cpu-mt", {1000}), wrong});
  add_run({{"node_name", "b"}, {"simulated", "1"}}, {timed("metal", {100})});
  const Rows table = rows();
  const Row a = only(table, {{"node", "a"}, {"status", "wrong"}, {"simulated", "0"}});
  EXPECT_EQ(a.at("garch_nll_P64@1000x390_speedup_MT"), "");
  EXPECT_EQ(only(table, {{"node", "b"}}).at("simulated"), "1");
  EXPECT_EQ(report_.status, ExitStatus::verdict_failed);
}

TEST_F(Fleet, AReportOfOtherRunsLeavesNoStaleTable) {
  add_run({{"node_name", "a"}}, {timed("cpu1", {1000})});
  EXPECT_EQ(rows().size(), 1U);
  add_run({}, {});
  write_report({runs_[1]}, scratch_.path("out"));
  EXPECT_FALSE(std::filesystem::exists(scratch_.path("out/metal/fleet_summary.csv")));
}

}  // namespace
}  // namespace moebench::test
