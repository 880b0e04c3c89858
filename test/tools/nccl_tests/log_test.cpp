#include "base/files.hpp"
#include "base/units.hpp"
#include "record/keys.hpp"
#include "report/nccl_tests_layout.hpp"
#include "support/fixtures.hpp"
#include "text/text_file.hpp"

namespace moebench::test {
namespace {

Case measured(const std::string& op, std::uint64_t size, bool in_place, double time_us) {
  Case one{.key = {"coll", op, "nccl", 8, 1, "fp64", size, {{"in_place", in_place ? "1" : "0"}}},
           .facts = {{"bus_factor", op == "allreduce" ? 1.75 : 0.875}},
           .traits = {.gpu_memory = true}};
  if (op == "allreduce") one.key.axes["redop"] = "sum";
  one.series[keys::time_us] = {.values = {time_us}, .sum_of_means = 8 * time_us / 2};
  return one;
}

std::string log_of(std::vector<Case> cases, const NcclTestsSweep& sweep = {}) {
  const LoggedRank rank{.environment = {{"pid", "4180122"},
                                        {"host", "cnode3-002"},
                                        {"gpu", "0"},
                                        {"gpu_bus_id", "0000:1b:00.0"},
                                        {"gpu_name", "NVIDIA H100 80GB HBM3"}}};
  return nccl_tests_log({.cases = std::move(cases)}, {&rank, 1}, sweep);
}

std::vector<Case> row(const std::string& op, std::uint64_t size, double out_us, double in_us) {
  return {measured(op, size, false, out_us), measured(op, size, true, in_us)};
}

TEST(NcclTestsLog, EveryLineButTheAverageIsInARealLog) {
  SKIP_WITHOUT_DATA();
  const std::string real = read_text(data_path("logs/nccl-tests/v2.17.8-h100x8-five-ops.log"), mib);
  const std::string log =
      log_of(row("allreduce", 32 * mib, 182.871, 182.882),
             {32 * mib, 64 * gib, mib, /*step_factor=*/2, /*warmup=*/5, /*samples=*/20});
  const std::vector<std::string> lines = split(log, '\n');
  ASSERT_GT(lines.size(), 15);
  for (const std::string& line : lines) {
    if (line.starts_with("# moebench") || line.starts_with("# Avg")) continue;
    EXPECT_NE(real.find('\n' + line + '\n'), std::string::npos) << line;
  }
}

TEST(NcclTestsLog, ARowCountsARanksShareAndTheFooterAveragesBothPlacements) {
  EXPECT_THAT(log_of(row("allgather", 64000, 16, 8)),
              HasSubstr("       64000          1000    double    none      -1    16.00    4.00    "
                        "3.50       0    8.000    8.00    7.00       0\n"
                        "# Out of bounds values : 0 OK\n"
                        "# Avg bus bandwidth    : 5.25000 \n"));
}

TEST(NcclTestsLog, NumbersNeverHaveAnExponent) {
  EXPECT_THAT(log_of(row("allreduce", 8, 123456789, 123456789)),
              AllOf(HasSubstr("  123456789    0.00"), HasSubstr(": 0.000000000113400 \n")));
}

TEST(NcclTestsLog, TheMeanOfAllRanksCanBeChosen) {
  EXPECT_THAT(log_of(row("allreduce", 8, 100, 60), {.mean_time = true}),
              AllOf(HasSubstr("  50.00"), HasSubstr("  30.00")));
}

TEST(NcclTestsLog, WrongDataShowsEvenWithoutValidation) {
  std::vector<Case> cases = row("allreduce", 8, 10, 10);
  cases[1].status = Status::wrong;
  EXPECT_THAT(log_of(cases, {.validation = 0}),
              HasSubstr("N/A    10.00    0.00    0.00       1\n# Out of bounds values : 1 FAILED"));
}

TEST(NcclTestsLog, NineTenthsOfTheExpectedBandwidthPass) {
  const std::vector<Case> cases = row("allgather", 64000, 16, 8);
  EXPECT_THAT(log_of(cases, {.expected_busbw = 5.83}), HasSubstr(": 5.25000 OK\n"));
  EXPECT_THAT(log_of(cases, {.expected_busbw = 5.84}), HasSubstr(": 5.25000 FAILED\n"));
}

TEST(NcclTestsLog, AnUnfinishedTestKeepsItsRowsAndHasNoFooter) {
  std::vector<Case> cases = row("allreduce", 800, 10, 10);
  for (const Case& one : row("allreduce", 1600, 10, 10)) cases.push_back(one);
  cases.back().status = Status::incomplete;
  EXPECT_THAT(log_of(cases), AllOf(HasSubstr(" 800 "), Not(HasSubstr(" 1600 ")),
                                   Not(HasSubstr("Out of bounds")), Not(HasSubstr("bandwidth"))));
}

}  // namespace
}  // namespace moebench::test
