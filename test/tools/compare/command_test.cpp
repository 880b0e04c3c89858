#include "record/rank_file.hpp"
#include "support/csv.hpp"
#include "support/fixtures.hpp"
#include "support/process.hpp"

namespace moebench::test {
namespace {

/// A case whose samples lie within 1% of `us`.
CaseRecord timed(const std::string& op, double us, Texts axes = {}) {
  axes.emplace("cache", "fresh");
  CaseRecord record{.key = {"coll", op, "mpi", 1, 1, "fp32", 1024, std::move(axes)},
                    .participants = 1,
                    .status = Status::ok};
  for (int i = -5; i <= 5; ++i) record.series[keys::time_us].values.push_back(us * (1 + 0.002 * i));
  return record;
}

CaseRecord with_status(const std::string& op, Status status) {
  CaseRecord record = timed(op, 10);
  record.status = status;
  record.note = "its reason";
  return record;
}

class Compare : public ::testing::Test {
 protected:
  std::string store(const std::string& name, std::vector<CaseRecord> cases,
                    Texts environment = {}) const {
    environment.insert({{"run_id", name},
                        {"started", name},
                        {"env.SLURM_JOB_ID", name},
                        {"host", "n1"},
                        {"command", "moebench coll --out 'my " + name + "' --sizes 1K"}});
    write_rank_file(scratch.path(name + "/raw/rank00000.h5"),
                    {0, 1, std::move(environment), {}, std::move(cases)});
    return scratch.path(name);
  }
  Outcome compare(const std::string& base, const std::string& fresh, const Words& more = {}) const {
    return run_moebench(Words{"compare", base, fresh, "--out", scratch.path("out")} + more);
  }
  Rows table() const { return read_csv(scratch.path("out/compare.csv")); }
  std::string verdict(const std::string& op) const {
    return only(table(), {{"op", op}}).at("verdict");
  }

  Scratch scratch;
};

TEST_F(Compare, GivesRatiosVerdictsTheMeanTheUnmatchedAndTheEnvironment) {
  const std::string base =
      store("a", {timed("up", 10), timed("down", 10), timed("level", 10), timed("old", 1)},
            {{"mpi", "Open MPI 4"}, {"seed", "1"}});
  const std::string fresh =
      store("b", {timed("young", 1), timed("level", 10), timed("down", 2.5), timed("up", 20)},
            {{"mpi", "MPICH|4"}, {"seed", "1"}, {"env.NCCL_ALGO", "Tree"}});
  const Outcome outcome = compare(base, fresh);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("REGRESSION: 1 slower, 1 faster, 1 same and 0 too noisy"),
                    HasSubstr("Only in base (1)"), HasSubstr("coll young on mpi")));
  const Row up = only(table(), {{"op", "up"}, {"verdict", "slower"}, {"ratio", "2.000000"}});
  EXPECT_THAT(number(up, "ratio_low"), AllOf(::testing::Gt(1.95), ::testing::Lt(2)));
  EXPECT_THAT(number(up, "ratio_high"), AllOf(::testing::Gt(2), ::testing::Lt(2.05)));
  EXPECT_EQ(verdict("down"), "faster");
  EXPECT_EQ(verdict("level"), "same");
  EXPECT_EQ(verdict("old"), "only in base");
  EXPECT_EQ(verdict("young"), "only in new");
  EXPECT_THAT(scratch.read("out/compare.md"),
              AllOf(HasSubstr("new/base: 0.794 over 3 cases"),
                    HasSubstr("|---|\n| env.NCCL_ALGO | (none) | Tree |\n"
                              "| mpi | Open MPI 4 | MPICH\\|4 |\n\n")));
  EXPECT_EQ(compare(base, fresh, {"--tolerance", "150%"}).status, 0);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(base), {}), 1);
}

TEST_F(Compare, AsksForRepeatsAndThenCountsTheirSpread) {
  const std::string first = store("a1", {timed("x", 100)});
  const std::string fresh = store("b", {timed("x", 110)});
  const Outcome single = compare(first, fresh);
  EXPECT_EQ(single.status, 1);
  EXPECT_THAT(single.out, AllOf(HasSubstr("may well be"), HasSubstr("repeat the runs")));
  const Outcome repeated = compare(
      first + ',' + store("a2", {timed("x", 90)}) + ", " + store("a3", {timed("x", 112)}), fresh);
  EXPECT_EQ(repeated.status, 0);
  EXPECT_EQ(only(table(), {{"base_runs", "3"}, {"base_us", "100.000000"}}).at("verdict"),
            "too noisy");
}

TEST_F(Compare, ANoisyCaseWhoseMedianDoubledIsNamed) {
  const auto stalled = [](double us) {
    CaseRecord record = timed("stalls", us);
    record.series[keys::time_us].values = {us, us, us, us, 500 * us, 600 * us, 700 * us};
    return record;
  };
  const std::string base = store("a", {timed("x", 10), stalled(1)});
  const Outcome outcome = compare(base, store("b", {timed("x", 10), stalled(20)}));
  EXPECT_EQ(verdict("stalls"), "too noisy");
  EXPECT_THAT(outcome.out, HasSubstr("more than doubled, most of all (20.0x) in coll stalls"));
  EXPECT_THAT(compare(base, store("c", {timed("x", 10), stalled(1.5)})).out,
              AllOf(HasSubstr("1 too noisy"), Not(HasSubstr("doubled"))));
}

TEST_F(Compare, OnlyTheNewSideCanFail) {
  const std::string good = store("good", {timed("x", 10), timed("y", 10)});
  const std::string wrong = store("wrong", {timed("x", 10), with_status("y", Status::wrong)});
  const std::string cut = store("cut", {timed("x", 10), with_status("y", Status::incomplete)});
  const std::string skips = store("skips", {timed("x", 10), with_status("y", Status::skipped)});
  const std::vector<std::tuple<std::string, std::string, int, std::string>> expected{
      {good, wrong, 1, "wrong"},           {good, good + ',' + wrong, 1, "wrong"},
      {wrong, good, 0, "base wrong"},      {good, cut, 3, "incomplete"},
      {good, cut + ',' + good, 3, "same"}, {cut, good, 0, "base incomplete"},
      {good, skips, 0, "only in base"}};
  for (const auto& [base, fresh, status, word] : expected) {
    const Outcome outcome = compare(base, fresh);
    EXPECT_EQ(outcome.status, status) << word;
    EXPECT_EQ(verdict("y"), word);
    EXPECT_THAT(outcome.out,
                ::testing::ContainsRegex("coll y .*: (its reason|1 rank did not finish)"));
  }
  EXPECT_EQ(compare(skips, skips).status, 0);
  EXPECT_EQ(table().size(), 1);
}

TEST_F(Compare, ASuiteMatchesASingleCommand) {
  const Outcome outcome =
      compare(store("suite", {timed("x", 10, {{"thread_level", "serialized"}})}),
              store("coll", {timed("x", 10)}));
  EXPECT_EQ(verdict("x"), "same");
  EXPECT_THAT(outcome.out, HasSubstr("matched without thread_level"));
}

TEST_F(Compare, ARunThatNamesNoLayoutMatchesTheExpertLayout) {
  compare(store("plain", {timed("x", 10), timed("y", 10)}),
          store("named",
                {timed("x", 10, {{"layout", "expert"}}), timed("y", 10, {{"layout", "rank"}})}));
  EXPECT_EQ(verdict("x"), "same");
  EXPECT_EQ(where(table(), {{"layout", "rank"}, {"verdict", "only in new"}}).size(), 1U);
}

TEST_F(Compare, ARunThatNamesNoRouteMatchesAlltoallAndChainsMatchByLength) {
  compare(
      store("plain", {timed("x", 10), timed("y", 10), timed("z", 10, {{"chain", "4"}})}),
      store("named", {timed("x", 10, {{"route", "alltoall"}}),
                      timed("y", 10, {{"route", "allgather"}}), timed("z", 10, {{"chain", "8"}})}));
  EXPECT_EQ(verdict("x"), "same");
  EXPECT_EQ(where(table(), {{"route", "allgather"}, {"verdict", "only in new"}}).size(), 1U);
  EXPECT_EQ(where(table(), {{"chain", "8"}, {"verdict", "only in new"}}).size(), 1U);
}

TEST_F(Compare, WithoutACommonCaseItSaysWhatDiffers) {
  const Outcome outcome =
      compare(store("a", {timed("x", 10)}),
              store("b", {timed("y", 1, {{"cache", "warm"}}), timed("x", 1, {{"cache", "warm"}})}));
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("differ in cache (fresh, warm);"));
}

TEST_F(Compare, AnIgnoredAxisPairsWhatIsLeftAndPoolsNothing) {
  const auto on = [](const std::string& backend, double us) {
    CaseRecord record = timed("x", us);
    record.key.backend = backend;
    return record;
  };
  const std::string base = store("a", {on("mpi", 10), on("shm", 5), on("ipc", 1)});
  const std::string fresh = store("b", {on("nccl", 20), on("ipc", 1)});
  EXPECT_THAT(compare(base, fresh).out, HasSubstr("--ignore backend compares them"));
  compare(base, fresh, {"--ignore", "backend"});
  EXPECT_EQ(table().size(), 3U);
  EXPECT_EQ(only(table(), {{"backend", "mpi"}, {"new_backend", "nccl"}}).at("ratio"), "2.000000");
  EXPECT_EQ(only(table(), {{"backend", "shm"}, {"new_backend", "nccl"}}).at("ratio"), "4.000000");
  EXPECT_EQ(only(table(), {{"backend", "ipc"}, {"new_backend", ""}}).at("verdict"), "same");
}

TEST_F(Compare, WithoutTheirEndsLinksMeetByKind) {
  // Ranks 0 and 1 share a node.
  const auto links = [&](const std::string& name, double network_us) {
    const auto link = [](const char* src, const char* dst, double us) {
      return timed("copy", us, {{"src", src}, {"dst", dst}});
    };
    const std::vector cases{link("0", "1", 1), link("0", "2", network_us),
                            link("1", "2", network_us)};
    for (const int rank : {0, 1, 2}) {
      write_rank_file(scratch.path(fmt::format("{}/raw/rank{:05}.h5", name, rank)),
                      {rank, 3, {{"node", std::to_string(rank / 2)}}, {}, cases});
    }
    return scratch.path(name);
  };
  compare(links("a", 10), links("b", 20), {"--ignore", "src,dst"});
  EXPECT_EQ(only(table(), {{"link", "node"}}).at("verdict"), "same");
  EXPECT_EQ(only(table(), {{"link", "network"}, {"new_samples", "2"}}).at("verdict"), "slower");
}

TEST_F(Compare, TheSameEnvironmentDoesNotMakeALargeChangeNoise) {
  EXPECT_THAT(compare(store("a", {timed("x", 10)}), store("b", {timed("x", 100)})).out,
              AllOf(HasSubstr("10.0 times slower"), HasSubstr("record shows no cause"),
                    Not(HasSubstr("spread"))));
}

TEST_F(Compare, SimulatedRunsAreMarkedAndNeverMeetRealOnes) {
  const std::string sim =
      store("sim", {timed("x", 10, {{"simulated", "1"}})}, {{"simulated", "1"}});
  EXPECT_THAT(compare(sim, sim).out, HasSubstr("SIMULATED"));
  EXPECT_EQ(table().at(0).at("simulated"), "1");
  const Outcome mixed = compare(store("real", {timed("x", 10)}), sim);
  EXPECT_EQ(mixed.status, 2);
  EXPECT_THAT(mixed.err, HasSubstr("simulated device"));
}

TEST_F(Compare, ImportedLogsMatchEachOtherAndALiveRun) {
  const auto imported = [&](const std::string& name, const std::string& us) {
    const std::string log = scratch.write(
        name + ".log",
        "# Collective test starting: all_reduce_perf\n"
        "# nThread 1 nGpus 1 minBytes 1024 maxBytes 1024 step: 2(factor) warmup iters: 5 iters: 20 "
        "agg iters: 1 validation: 1 graph: 0\n"
        "#  Rank  0 Group  0 Pid     10 on      n1 device  0 [0000:01:00] GPU\n"
        "#  Rank  1 Group  0 Pid     11 on      n1 device  1 [0000:02:00] GPU\n"
        "#  size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n"
        "#   (B) (elements)            (us) (GB/s) (GB/s)      (us) (GB/s) (GB/s)\n"
        "   1024 256 float sum -1 " +
            us +
            " 0.10 0.10 0 10.00 0.10 0.10 0\n"
            "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 0.1\n");
    const Outcome outcome = run_moebench({"import", log, "--out", scratch.path(name)});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return scratch.path(name);
  };
  const std::string old = imported("old", "10.00");
  const Outcome outcome = compare(old, imported("young", "10.60"));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, HasSubstr("tolerance alone"));
  EXPECT_EQ(only(table(), {{"in_place", "0"}, {"ratio_low", ""}}).at("verdict"), "slower");
  EXPECT_EQ(only(table(), {{"in_place", "1"}}).at("verdict"), "same");

  CaseRecord live = timed("allreduce", 8, {{"in_place", "0"}, {"redop", "sum"}, {"graph", "0"}});
  live.key.backend = "nccl";
  live.key.ranks = 2;
  EXPECT_THAT(compare(old, store("live", {live})).out, HasSubstr("matched without cache"));
  EXPECT_EQ(only(table(), {{"in_place", "0"}}).at("verdict"), "faster");
}

TEST_F(Compare, ImportedNodesMatchEachOtherButFleetsMatchByName) {
  const auto imported = [&](const std::string& name, const Texts& seconds_of_nodes) {
    for (const auto& [node, seconds] : seconds_of_nodes) {
      scratch.write(
          fmt::format("{}-raw/{}/results_1/bench_primitives.jsonl", name, node),
          fmt::format(R"({{"kernel":"k","S":1,"n":9,"backend":"metal","wall_seconds":{}}})",
                      seconds));
    }
    EXPECT_EQ(
        run_moebench({"import", scratch.path(name + "-raw"), "--out", scratch.path(name)}).status,
        0);
    return scratch.path(name);
  };
  const std::string one = imported("one", {{"a", "1"}});
  EXPECT_EQ(compare(one, imported("other", {{"b", "2"}})).status, 1);
  EXPECT_EQ(verdict("k"), "slower");

  CaseRecord live = timed("k", 1e6);
  live.key = {"primitives", "k", "metal", 1, 1, "fp32", 36, {{"cache", "fresh"}, {"shape", "1x9"}}};
  EXPECT_EQ(compare(one, store("live", {live})).status, 0);
  EXPECT_EQ(verdict("k"), "same");

  EXPECT_EQ(
      compare(imported("ab", {{"a", "1"}, {"b", "1"}}), imported("ac", {{"a", "1"}, {"c", "2"}}))
          .status,
      0);
  EXPECT_EQ(only(table(), {{"node", "c"}}).at("verdict"), "only in new");
}

TEST_F(Compare, ItsFilesOutliveAReaderThatQuits) {
  std::vector<CaseRecord> cases(3000);
  for (std::size_t i = 0; i < cases.size(); ++i) cases[i] = timed(std::to_string(i), 10);
  const std::string run = store("a", cases);
  run_program({"sh", "-c", R"("$@" | true)", "sh", moebench_path(), "compare", run, run, "--out",
               scratch.path("out")});
  EXPECT_EQ(table().size(), cases.size());
}

TEST_F(Compare, OutputThatCannotBeWrittenIsNoSuccess) {
  const std::string run = store("a", {timed("x", 10)});
  for (const Words& words : {Words{"compare", run, run}, Words{"report", run}, Words{"topo"}}) {
    const Outcome outcome =
        run_program(Words{"sh", "-c", R"("$@" >/dev/full)", "sh", moebench_path()} + words);
    EXPECT_EQ(outcome.status, 3) << words[0];
    EXPECT_THAT(outcome.err, HasSubstr("cannot write the results"));
  }
}

TEST_F(Compare, RefusesBadInput) {
  const std::string run = store("a,b", {timed("x", 10)});
  EXPECT_EQ(compare(run, run).status, 0);
  const std::string plain = store("c", {timed("x", 10)});
  const std::vector<std::pair<Outcome, std::string>> refused{
      {compare(plain, scratch.path("absent")), "is not a run"},
      {compare(plain, scratch.path()), "but holds one"},
      {compare(plain + ',', plain), "empty item"},
      {compare(plain + ',' + plain + '/', plain), "twice"},
      {compare(plain, plain, {plain}), "two sides"},
      {compare(plain, plain, {"--tolerance", "nan"}), "--tolerance"}};
  for (const auto& [outcome, message] : refused) {
    EXPECT_EQ(outcome.status, 2) << message;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST_F(Compare, TwoRealRunsOfOneCommandDifferInNothingRecorded) {
  for (const char* name : {"a", "b"}) {
    ASSERT_EQ(launch_moebench(2, {"coll", "--op", "allreduce", "--sizes", "1M", "--backend", "shm",
                                  "--samples", "7", "--out", scratch.path(name)})
                  .status,
              0);
  }
  // A table that was made again would have the same text, so this one is marked.
  const std::string summary = scratch.read("a/summary.md") + "marked";
  scratch.write("a/summary.md", summary);
  EXPECT_THAT(compare(scratch.path("a"), scratch.path("b")).out,
              HasSubstr("Nothing recorded differs."));
  EXPECT_EQ(table().at(0).at("base_us"),
            only(read_csv(scratch.path("a/summary.csv")), {{"status", "ok"}}).at("median_us"));
  EXPECT_EQ(scratch.read("a/summary.md"), summary);
}

}  // namespace
}  // namespace moebench::test
