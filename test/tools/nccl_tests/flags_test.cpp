#include <nlohmann/json.hpp>

#include "rows.hpp"

namespace moebench::test {
namespace {

/// With MPI as the back end, whatever GPUs there are, and ranks that leave each other the cores.
Words with(const Words& settings, const std::string& program, const std::string& flags) {
  return Words{"env", "MOEBENCH_BACKEND=mpi", "OMPI_MCA_mpi_yield_when_idle=1"} + settings +
         called(program, flags);
}

/// The group of each "# Rank" line.
Words groups_in(const std::string& log) {
  Words groups;
  for (const std::string& line : split(log, '\n')) {
    Words words = split(line, ' ');
    std::erase(words, "");
    if (line.starts_with("#  Rank")) groups.push_back(words.at(4));
  }
  return groups;
}

TEST(NcclTestsGpus, RanksAreStartedWithoutALauncherOrItsSettings) {
  const Outcome outcome =
      run_program(split("env -u OMPI_ALLOW_RUN_AS_ROOT -u OMPI_MCA_rmaps_base_oversubscribe -u "
                        "PRTE_MCA_rmaps_default_mapping_policy",
                        ' ') +
                  with({}, "all_gather_perf", "-b 256K -e 256K -n 1 -g 2 -t 2"));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("# nThread 2 nGpus 2 "));
  EXPECT_EQ(groups_in(outcome.out).size(), 4);
  EXPECT_THAT(column(outcome.out, 1), ElementsAre("16384"));
}

TEST(NcclTestsGpus, EachTaskHasItsOwnAndTheyAreSplitAsOne) {
  const Outcome outcome =
      run_program(launcher(2) + with({"NCCL_TESTS_SPLIT=MOD 2", "NCCL_TESTS_MIN_BW=1e9"},
                                     "all_gather_perf", "-b 256K -e 256K -n 1 -g 2"));
  EXPECT_EQ(outcome.status, 1) << outcome.err;
  EXPECT_THAT(groups_in(outcome.out), ElementsAre("0", "0", "1", "1"));
  EXPECT_THAT(column(outcome.out, 1), ElementsAre("32768"));
  EXPECT_THAT(outcome.out, ContainsRegex("0 OK\n# Avg bus bandwidth    : [0-9.]+ FAILED\n"));
}

TEST(NcclTestsGpus, UnderSrunTheRanksAreOnTheirTasksHosts) {
  const Outcome outcome =
      run_program(Words{source_path("test/run/launch/slurm.sh"), "srun", "-N2", "--mpi=pmix"} +
                  with({}, "all_gather_perf", "-b 256K -e 256K -n 1 -g 2"));
  constexpr int no_cluster = 77;
  if (outcome.status == no_cluster) GTEST_SKIP() << outcome.err;
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, ContainsRegex("Rank  1 [^#]* node1 .*Rank  2 [^#]* node2 "));
  EXPECT_THAT(column(outcome.out, 1), ElementsAre("16384"));
}

TEST(NcclTestsGpus, WithoutMpiexecTheErrorGivesTheCommand) {
  expect_refusal(
      run_program(launcher(2) + with({"MOEBENCH_MPIEXEC=/missing"}, "reduce_perf", "-g 4")),
      {"mpirun -n 8 " LINKS_DIR "/reduce_perf -g 4 -g 1"});
}

TEST(NcclTestsVariables, RanksAreSplitByEachRule) {
  const std::map<std::string, Words> rules{{"NCCL_TESTS_SPLIT_MASK=a", {"0", "0", "2"}},
                                           {"NCCL_TESTS_SPLIT=or 0b1", {"1", "1", "3"}},
                                           {"NCCL_TESTS_SPLIT=/0x2", {"0", "0", "1"}},
                                           {"NCCL_TESTS_SPLIT=AND 1", {"0", "1", "0"}}};
  for (const auto& [rule, groups] : rules) {
    const Outcome outcome =
        run_program(launcher(3) + with({rule}, "all_gather_perf", "-b 256K -e 256K -n 1"));
    EXPECT_EQ(groups_in(outcome.out), groups) << rule << outcome.err;
    EXPECT_THAT(column(outcome.out, 1), ElementsAre("32768"));
  }
}

TEST(NcclTestsVariables, BadOnesAreRefused) {
  const Scratch scratch;
  const std::string matrix = "ALLTOALLV_MATRIX_FILE=";
  const std::map<std::string, std::string> refusals{
      {"SPLIT=MOD 0", "'MOD 8'"},
      {"SPLIT_MASK=0xg", "hexadecimal"},
      {"MIN_BW=fast", "'fast'"},
      {matrix + scratch.write("ragged", "1 2\n3\n"), "row 2 has 1 value"},
      {matrix + scratch.write("negative", "-16\n"), "row 1: '-16'"},
      {matrix + scratch.write("empty", ""), "fewer than the ranks"}};
  for (const auto& [setting, part] : refusals)
    expect_refusal(run_program(with({"NCCL_TESTS_" + setting}, "alltoallv_perf", "-n 1")), {part});
}

TEST(NcclTestsAlltoallv, BlocksGrowWithDistanceOrComeFromAMatrix) {
  const Scratch scratch;
  const auto sizes = [](const Words& settings) {
    const Outcome outcome =
        run_program(launcher(3) +
                    with(settings, "alltoallv_perf", "-b 120000 -e 120000 -n 1 --backend mpi,shm"));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return column(outcome.out, 0);
  };
  // Blocks of 35000, 40000 and 45000 bytes, each rounded down to 16.
  EXPECT_THAT(sizes({"NCCL_TESTS_ALLTOALLV_SPREAD=0.125"}), ElementsAre("119984", "119984"));
  // Rank 1 receives the most, and rank 2 nothing.
  const std::string matrix =
      scratch.write("matrix", "0 100 0 9\r\n16 0 0 9\r\n8 1e3 0 9\r\n9 9 9 9\r\n");
  EXPECT_THAT(
      sizes({"NCCL_TESTS_ALLTOALLV_MATRIX_FILE=" + matrix, "NCCL_TESTS_ALLTOALLV_MATRIX_SCALE=2"}),
      ElementsAre("2192", "2192"));
}

TEST(NcclTestsCycles, EachIsMeasuredAndALaterFaultIsKept) {
  const Scratch scratch;
  // A cycle makes two calls, so the fifth is in the last.
  const Outcome outcome = run_program(
      launcher(2) +
      with(flipping("Allreduce 1 6 4 64"), "all_reduce_perf", "-b 1M -e 1M -n 1 -w 0 -N 3") +
      Words{"--out", scratch.path("run")});
  EXPECT_EQ(outcome.status, 1) << outcome.err;
  EXPECT_THAT(column(outcome.out, 8), ElementsAre("0", "0", "1"));
  EXPECT_THAT(outcome.out, HasSubstr("# Out of bounds values : 1 FAILED"));
  const Rows cases = read_csv(scratch.path("run/summary.csv"));
  EXPECT_EQ(cases.size(), 2);
  EXPECT_EQ(only(cases, {{"in_place", "0"}}).at("status"), "wrong");
}

TEST(NcclTestsCycles, LessThanAnElementIsEnough) {
  EXPECT_THAT(column(run_program(with({}, "all_reduce_perf", "-b 1 -e 1 -n 1 -N 2")).out, 0),
              ElementsAre("4", "4"));
}

TEST(NcclTestsCycles, RowsAndJsonAreOutBeforeARankDies) {
  const Scratch scratch;
  const Outcome outcome =
      run_program(launcher(2) +
                  with(flipping("Allreduce 0 99 8 -1") + Words{"TMPDIR=" + scratch.path("")},
                       "all_reduce_perf", "-b 1M -e 1M -n 1 -w 0 -N 0") +
                  Words{"-J", scratch.path("out.json")});
  EXPECT_NE(outcome.status, 0);
  EXPECT_EQ(rows_of(outcome.out).size(), 4) << outcome.out;
  EXPECT_THAT(outcome.out, Not(HasSubstr("bandwidth")));
  EXPECT_EQ(nlohmann::json::parse(scratch.read("out.json")).at("results").size(), 4);
}

TEST(NcclTestsJson, HoldsTheTableAndOverwritesNothing) {
  const Scratch scratch;
  const Outcome outcome =
      run_program(launcher(2) +
                  with({"NCCL_TESTS_MIN_BW=1e-9", "PASSWORD=secret"}, "broadcast_perf",
                       "-b 64K -e 128K -f 2 -n 2 -r 1 -m 3 -z 1 -R 1") +
                  Words{"-J", scratch.write("out.json", "earlier"), "--out", scratch.path("run")});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("out.json.0\n"), HasSubstr("agg iters: 3"),
                                 HasSubstr("# Blocking Enabled")));
  const CaseRecord last = read_rank_file(scratch.path("run/raw/rank00001.h5")).cases.at(3);
  EXPECT_EQ(last.key.axis("mode"), "group3+wait+barrier");
  EXPECT_EQ(last.facts.at("batch"), 3);
  EXPECT_EQ(scratch.read("out.json"), "earlier");
  EXPECT_THAT(scratch.read("out.json.0"),
              AllOf(HasSubstr("\"NCCL_TESTS_MIN_BW=1e-9\""), Not(HasSubstr("secret"))));

  nlohmann::json json = nlohmann::json::parse(scratch.read("out.json.0"));
  EXPECT_EQ(json["config"]["step_factor"], 2);
  EXPECT_EQ(json["config"]["devices"][1]["rank"], 1);
  EXPECT_EQ(json["results"][1]["size"], 131072);
  EXPECT_EQ(json["results"][1]["root"], "     1");
  EXPECT_NEAR(json["results"][1]["in_place"]["bus_bw"], std::stod(column(outcome.out, 11).at(1)),
              0.0051);
  EXPECT_EQ(json["out_of_bounds"]["okay"], "true");
  EXPECT_EQ(json["average_bus_bandwidth"]["okay"], "true");
}

}  // namespace
}  // namespace moebench::test
