#include "base/system_files.hpp"
#include "record/run.hpp"
#include "support/launched.hpp"

namespace moebench::test {
namespace {

using testing::IsEmpty;

// A delay that no load on the machine resembles, and copies small enough to be quick.
constexpr const char* quick =
    "health --backend mpi --sizes 256K --samples 3 --warmup 1 --skip node";

Words delaying(const std::string& setting) {
  return {"LD_PRELOAD=" DELAY_RANK_LIBRARY, "ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0",
          "DELAY=" + setting};
}

Rows findings(const Launched& run) { return run.table("health/findings.csv"); }

TEST(Health, TestsEveryPairAndItsStatusFollowsItsFindings) {
  const Launched run(4, "health --sizes 64K,256K");
  // Whether this machine is even is not for a test to say.
  EXPECT_EQ(run.outcome.status, findings(run).empty() ? 0 : 1) << run.outcome.err;
  for (const char* backend : {"mpi", "shm"}) {
    Rows first = run.cases({{"benchmark", "health"}, {"backend", backend}, {"status", "ok"}});
    std::erase_if(first, [](Row& row) { return !row["retest"].empty(); });
    EXPECT_EQ(first.size(), 2 * 6);
  }
  EXPECT_THAT(run.cases({{"benchmark", "node"}, {"op", "product"}, {"status", "ok"}}),
              Not(IsEmpty()));
}

TEST(Health, NamesADelayedRankAndReportAgrees) {
  const Launched run(4, quick, delaying("2 60000"), {"--bind", "none"});
  EXPECT_EQ(run.outcome.status, 1) << run.outcome.err;
  const Row found = only(findings(run), {{"kind", "slow_rank"}});
  EXPECT_EQ(found.at("subject"), "rank 2");
  EXPECT_LT(number(found, "measured_GBs"), number(found, "expected_GBs"));
  EXPECT_THAT(found.at("detail"), HasSubstr("5 retests alone"));

  const Scratch again;
  EXPECT_EQ(run_moebench({"report", run.path(), "--out", again.path()}).status, 0);
  EXPECT_EQ(again.read("health/findings.csv"), run.text("health/findings.csv"));
}

TEST(Health, ExpectCatchesWhatIsSlowEverywhere) {
  const Launched good(2, quick, {}, {"--expect", "1MB/s"});
  EXPECT_EQ(good.outcome.status, 0) << good.outcome.err;
  const Launched by_rate(2, quick, {}, {"--expect", "80Tb/s"});
  EXPECT_EQ(by_rate.outcome.status, 1);
  only(findings(by_rate), {{"kind", "slow_link"}, {"expected_GBs", "10000.000000"}});
  EXPECT_EQ(load_run(by_rate.path()).cases.at(0).fact(keys::line_rate), 1);
  EXPECT_FALSE(load_run(good.path()).cases.at(0).facts.contains(keys::line_rate));

  const Launched by_run(2, quick, delaying("-1 200000"), {"--expect", good.path()});
  EXPECT_EQ(by_run.outcome.status, 1) << by_run.outcome.err;
  EXPECT_EQ(only(findings(by_run), {}).at("expected_GBs"),
            only(good.cases({{"status", "ok"}}), {}).at("busbw_GBs"));

  const Launched unlike(2, "health --sizes 1K", {}, {"--expect", good.path()});
  EXPECT_EQ(unlike.outcome.status, 2);
  EXPECT_THAT(unlike.outcome.err, HasSubstr("tested no link like these"));
}

TEST(Health, AnEarlierRunIsComparedOnlyWhereItsRanksLayAlike) {
  const Launched pair(2, quick, {}, {"--bind", "none"});
  const Launched crowd(3, quick, {}, {"--bind", "none", "--expect", pair.path()});
  EXPECT_EQ(crowd.outcome.status, 2);
  EXPECT_THAT(crowd.outcome.err,
              AllOf(HasSubstr("on a host with 3 ranks"), HasSubstr("on a host with 2 ranks")));

  const Launched wider(2, "health --sizes 256K --samples 3 --skip node", {},
                       {"--bind", "none", "--expect", pair.path()});
  EXPECT_THAT(wider.outcome.out, HasSubstr("Some links cannot be compared"));
  for (const Case& one : load_run(wider.path()).cases) {
    if (one.status != Status::ok) continue;
    EXPECT_EQ(one.facts.contains(keys::earlier_run_GBs), one.key.backend == "mpi");
  }
}

TEST(Health, LoadsTheHalvesAndRecordsTheSwitchesAndTheSystemsRate) {
  const Scratch scratch;
  const std::string host = first_line("/proc/sys/kernel/hostname");
  const std::string tree =
      scratch.write("topology.conf", "SwitchName=top Switches=leaf\nSwitchName=leaf Nodes=" + host);
  const Launched run(4, quick, {},
                     {"--ranks-per-node", "1", "--topology", tree, "--system", "h100-sxm"});
  for (const auto& [op, count] : std::map<std::string, std::size_t>{
           {"bisection", 2}, {"latency_quiet", 1}, {"latency_loaded", 1}, {"background", 1}})
    EXPECT_EQ(run.cases({{"op", op}, {"cut", "halves"}, {"status", "ok"}}).size(), count) << op;
  const Row load = only(run.table("health/load.csv"), {{"nodes", "4"}, {"loaded_samples", "3"}});
  EXPECT_GT(number(load, "bisection_GBs"), 0);
  EXPECT_GE(number(load, "loaded_p99_us"), number(load, "loaded_median_us"));
  EXPECT_THAT(run.outcome.out, HasSubstr("The network under load"));
  const moebench::Run record = load_run(run.path());
  EXPECT_EQ(record.places.at(3).switches, "top.leaf");
  EXPECT_EQ(record.cases.at(0).fact(keys::system_GBs), 50);
}

TEST(Health, ChecksTheDataUnderLoad) {
  // Rank 1 has 4 receives in each test of a link and in the bisection, and then those of its own
  // load.
  for (const auto& [receive, op] : {std::pair(5, "bisection"), {9, "latency_loaded"}}) {
    const Launched run(2, quick, flipping(fmt::format("Irecv 1 1000000 {} 5", receive)),
                       {"--ranks-per-node", "1"});
    EXPECT_EQ(run.outcome.status, 1) << run.outcome.err;
    only(run.cases({{"status", "wrong"}}), {{"op", op}});
    only(findings(run), {{"kind", "wrong_data"}, {"subject", "rank 1"}, {"peer", "rank 0"}});
  }
}

TEST(Health, RefusesBadInput) {
  const Scratch empty;
  const Launched no_links(1, "coll --op barrier --backend mpi");
  for (const auto& [ranks, words, message] : std::vector<std::tuple<int, Words, std::string>>{
           {2, {"--expect", "200"}, "such as 200GB/s or 400Gb/s, nor the folder of an earlier run"},
           {2, {"--expect", empty.path()}, "is not a run"},
           {2, {"--expect", no_links.path()}, "has no health cases"},
           {2,
            {"--topology", empty.write("other.conf", "SwitchName=s Nodes=elsewhere")},
            "has none of the job's hosts"},
           {1, {}, "at least 2 ranks"}}) {
    const Launched run(ranks, "health", {}, words);
    EXPECT_EQ(run.outcome.status, 2);
    EXPECT_THAT(run.outcome.err, HasSubstr(message));
  }
}

TEST(Health, ASoakLocatesCorruptionThatOnePassMisses) {
  const Words rare = flipping("Irecv 1 1000000 20 12345");
  EXPECT_EQ(Launched(2, quick, rare).outcome.status, 0);
  const Launched run(2, quick, rare, {"--duration", "3s", "--check", "first"});
  EXPECT_EQ(run.outcome.status, 1) << run.outcome.err;
  const Row found =
      only(findings(run), {{"kind", "wrong_data"}, {"subject", "rank 1"}, {"peer", "rank 0"}});
  EXPECT_THAT(found.at("detail"), HasSubstr("rank 1, sample 19, element 12345 of the copy"));
  EXPECT_EQ(only(run.cases({{"status", "wrong"}}), {}).at("samples"), "3");
}

TEST(Health, AKilledRunFailsOnlyTheLinkUnderTest) {
  // Each test has 4 receives, so rank 1 dies in its second, which is with rank 0.
  const Launched run(3, quick, flipping("Irecv 1 1000 5 -1"));
  EXPECT_NE(run.outcome.status, 0);
  EXPECT_EQ(run_moebench({"report", run.path()}).status, 3);
  only(findings(run), {{"kind", "failed_link"}, {"subject", "rank 0"}, {"peer", "rank 1"}});
  EXPECT_EQ(findings(run).size(), 1);
}

#ifdef MOEBENCH_SIM_PROGRAM
TEST(Health, RunsOnSimulatedGpusWithinAndBetweenNodes) {
  const Scratch scratch;
  const Outcome outcome = run_program(
      launcher(3) + Words{"env", "OMPI_MCA_mpi_yield_when_idle=1", MOEBENCH_SIM_PROGRAM} +
      split("health --backend nccl,cuda-mpi,ipc --sizes 256K --samples 2 --warmup 1 "
            "--ranks-per-node 2 --duration 100ms --expect 80Tb/s --out",
            ' ') +
      Words{scratch.path("run")});
  EXPECT_EQ(outcome.status, 1) << outcome.err;
  const Rows cases = read_csv(scratch.path("run/summary.csv"));
  for (const char* backend : {"nccl", "cuda-mpi", "ipc"})
    EXPECT_THAT(where(cases, {{"backend", backend}, {"status", "ok"}}), Not(IsEmpty())) << backend;
  EXPECT_THAT(where(cases, {{"status", "wrong"}}), IsEmpty());
  EXPECT_EQ(read_csv(scratch.path("run/health/findings.csv")).at(0).at("simulated"), "1");
}
#endif

TEST(Health, FindsTheBadLinksInRealLogsOfNodePairs) {
  SKIP_WITHOUT_DATA();
  const Scratch scratch;
  const auto import = [&](const std::string& name) {
    const Outcome outcome =
        run_moebench({"import", data_path("logs/pairwise/" + name), "--out", scratch.path(name)});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return read_csv(scratch.path(name + "/health/findings.csv"));
  };
  EXPECT_THAT(import("h100-10node-healthy"), IsEmpty());
  const Rows found = import("h100-17node-faulty");
  EXPECT_EQ(found.size(), 13);
  const Rows slow = where(found, {{"kind", "slow_link"}});
  EXPECT_EQ(slow.size(), 8);
  for (const Row& row : slow)
    EXPECT_NEAR(number(row, "measured_GBs") / number(row, "expected_GBs"), 0.4, 0.03);
  const Rows failed = where(found, {{"kind", "failed_link"}});
  EXPECT_EQ(failed.size(), 5);
  const auto shares = [](const Row& row) {
    return row.at("detail").find("3 failed links share cnode2-008") != std::string::npos;
  };
  EXPECT_EQ(std::count_if(failed.begin(), failed.end(), shares), 3);
}

}  // namespace
}  // namespace moebench::test
