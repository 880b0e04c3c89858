#include <fmt/core.h>

#include "support/csv.hpp"
#include "support/fixtures.hpp"
#include "support/process.hpp"

namespace moebench::test {
namespace {

/// An all-reduce of 1 KiB between two hosts, out of place and in place.
std::string pair_log(const std::string& one, const std::string& other, double us,
                     double in_place_us = 0) {
  const auto half = [](double time) {
    return fmt::format("{0} {1:.2f} {1:.2f} 0", time, 1.024 / time);
  };
  return fmt::format(
      "# Collective test starting: all_reduce_perf\n"
      "#  Rank  0 Group  0 Pid 10 on {} device  0 [0000:01:00] GPU\n"
      "#  Rank  1 Group  0 Pid 11 on {} device  0 [0000:01:00] GPU\n"
      "#  size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n"
      "   1024 256 float sum -1 {} {}\n# Out of bounds values : 0 OK\n",
      one, other, half(us), half(in_place_us > 0 ? in_place_us : us));
}

class CompareLogs : public ::testing::Test {
 protected:
  std::string log(const std::string& name, double us, double in_place_us = 0) const {
    return scratch.write(name, pair_log("a", "b", us, in_place_us));
  }
  std::string osu(const std::string& library, const std::string& us) const {
    return scratch.write(library + ".txt", "# OSU " + library +
                                               " Allreduce Latency Test v5.7\n"
                                               "# Size Avg Latency(us)\n4 " +
                                               us + "\n");
  }
  /// A log for each pair of four hosts. The first pair takes `first_us`.
  std::string cluster(const std::string& folder, const std::string& prefix, double us,
                      double first_us) const {
    for (int i = 0; i < 4; ++i) {
      for (int j = i + 1; j < 4; ++j) {
        scratch.write(fmt::format("{}/{}{}.log", folder, i, j),
                      pair_log(prefix + std::to_string(i), prefix + std::to_string(j),
                               j == 1 ? first_us : us));
      }
    }
    return scratch.path(folder);
  }
  Outcome compare(const Words& words) const {
    return run_moebench(Words{"compare", "--out", scratch.path("out")} + words);
  }
  Rows table() const { return read_csv(scratch.path("out/compare.csv")); }
  /// Its paragraphs are not wrapped.
  std::string page() const { return scratch.read("out/compare.md"); }

  Scratch scratch;
};

TEST_F(CompareLogs, ALogGivesWhatItsImportGives) {
  const std::string base = log("a,1.log", 10), fresh = log("b.log", 10, 12);
  EXPECT_EQ(compare({base, fresh}).status, 1);
  const Rows direct = table();
  EXPECT_EQ(only(direct, {{"verdict", "slower"}}).at("ratio"), "1.200000");
  ASSERT_EQ(run_moebench({"import", base, "--out", scratch.path("run")}).status, 0);
  EXPECT_EQ(compare({scratch.path("run"), fresh}).status, 1);
  EXPECT_EQ(table(), direct);
}

TEST_F(CompareLogs, UnknownIsNotEqualAndChanceExplainsOnlySmallChanges) {
  const std::string base = log("base.log", 10);
  compare({base, log("slow.log", 50, 250)});
  EXPECT_THAT(page(), AllOf(HasSubstr("25.0 times slower"), HasSubstr("is unknown"),
                            Not(HasSubstr("spread between runs")), Not(HasSubstr("is the same")),
                            Not(HasSubstr("Nothing recorded differs"))));
  compare({base, log("near.log", 11)});
  EXPECT_THAT(page(), AllOf(HasSubstr("could include the spread"), Not(HasSubstr("twofold"))));
  compare({base, scratch.write("debug.log", "a:1:2 [0] NCCL INFO Using network Socket\n" +
                                                pair_log("a", "c", 10))});
  EXPECT_THAT(page(), AllOf(HasSubstr("| (unknown) | Socket |"), HasSubstr("| a, b | a, c |")));
}

TEST_F(CompareLogs, OtherHostsMeetByKindOfLinkAndTheSameByName) {
  const std::string base = cluster("base", "oak", 10, 10);
  EXPECT_EQ(compare({base, cluster("other", "elm", 20, 20)}).status, 1);
  EXPECT_EQ(
      where(table(), {{"base_samples", "6"}, {"new_samples", "6"}, {"ratio", "2.000000"}}).size(),
      2U);
  EXPECT_THAT(page(), AllOf(HasSubstr("by kind of link"), HasSubstr(R"(| oak\[0-3\] |)"),
                            Not(HasSubstr("hides"))));

  // One bad link does not hide that all are slower.
  EXPECT_EQ(compare({base, cluster("worse", "ash", 11, 90)}).status, 1);

  const std::string later = cluster("later", "oak", 10, 40);
  EXPECT_EQ(compare({base, later}).status, 1);
  EXPECT_EQ(only(table(), {{"verdict", "slower"}, {"in_place", "0"}}).at("hosts"), "oak0,oak1");
  EXPECT_EQ(compare({base, later, "--ignore", "hosts"}).status, 0);
  EXPECT_THAT(page(), HasSubstr("later has 1 health finding"));
}

TEST_F(CompareLogs, AFailedLinkIsNamedAndTheOthersAreStillCompared) {
  const std::string fresh = cluster("new", "elm", 10, 10);
  const std::string whole = pair_log("elm0", "elm1", 10);
  scratch.write("new/01.log", whole.substr(0, whole.find("# Out of")));
  const Outcome outcome = compare({cluster("base", "oak", 10, 10), fresh});
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.err, HasSubstr("warning"));
  EXPECT_THAT(
      only(table(), {{"in_place", "0"}, {"new_samples", "5"}, {"verdict", "same"}}).at("note"),
      HasSubstr("with hosts=elm0,elm1"));
}

TEST_F(CompareLogs, LogsOfAFolderMatchByNameOrElseAreRepeats) {
  for (const char* name : {"a/1.log", "a/2.log", "b/1.log", "c/3.log", "c/4.log"}) log(name, 10);
  log("b/2.log", 11);
  EXPECT_THAT(compare({scratch.path("a"), scratch.path("b")}).out, HasSubstr("add --ignore log"));
  EXPECT_EQ(where(table(), {{"log", "2.log"}, {"verdict", "slower"}}).size(), 2U);
  EXPECT_EQ(compare({scratch.path("a"), scratch.path("c")}).status, 0);
  EXPECT_EQ(where(table(), {{"base_runs", "2"}, {"new_runs", "2"}}).size(), 2U);
}

TEST_F(CompareLogs, IgnoringLetsHostBuffersMeetCudaOnes) {
  const Words sides{osu("MPI", "2.00"), osu("MPI-CUDA", "30.00"), "--ranks", "8"};
  const Outcome apart = compare(sides);
  EXPECT_EQ(apart.status, 2);
  EXPECT_THAT(apart.err, HasSubstr("with --ignore backend"));
  for (const char* axis : {"backend", "buffers"}) {
    const Outcome outcome = compare(sides + Words{"--ignore", axis});
    EXPECT_EQ(outcome.status, 1) << outcome.err;
    EXPECT_THAT(outcome.out, HasSubstr("mpi vs cuda-mpi"));
    const Row row =
        only(table(), {{"backend", "mpi"}, {"new_backend", "cuda-mpi"}, {"ranks", "8"}});
    EXPECT_EQ(row.at("ratio"), "15.000000");
  }
}

TEST_F(CompareLogs, RefusesWhatItCannotReadOrUse) {
  const std::string base = log("a.log", 10);
  const std::vector<std::pair<Words, std::string>> refused{
      {{scratch.write("notes.txt", "hello\n")}, "no known format"},
      {{base, "--ignore", "colour"}, "choose from backend, benchmark, dtype"},
      {{base, "--ignore", "dtype"}, "--ignore dtype has no effect"},
      {{base, "--ranks", "2"}, "--ranks has no effect"},
      {{base, "--op", "allreduce"}, "--op has no effect"}};
  for (const auto& [words, message] : refused) {
    const Outcome outcome = compare(Words{base} + words);
    EXPECT_EQ(outcome.status, 2) << message;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST_F(CompareLogs, TheRealOnes) {
  SKIP_WITHOUT_DATA();
  const std::string cscs = data_path("logs/nccl-tests/v2.17.1-cscs-gh200-2node-");
  EXPECT_THAT(compare({cscs + "fast.log", cscs + "slow.log"}).out,
              AllOf(HasSubstr("50 slower"), Not(HasSubstr("spread"))));
  compare({data_path("logs/pairwise/h100-10node-healthy"),
           data_path("logs/pairwise/h100-17node-faulty")});
  EXPECT_EQ(where(table(), {{"base_samples", "45"}, {"verdict", "slower"}}).size(), 12U);
  EXPECT_THAT(page(), HasSubstr("13 health findings"));
}

}  // namespace
}  // namespace moebench::test
