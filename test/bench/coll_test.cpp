#include "support/launched.hpp"

namespace moebench::test {
namespace {

constexpr const char* small = "coll --backend mpi,shm --samples 1 --warmup 1 ";

TEST(Coll, EveryOperationTypeAndReductionPasses) {
  // 3 reductions x 36 pairs of type and operator, 7 others x 8 types, and the barrier.
  EXPECT_TRUE(Launched(2, std::string(small) + "--dtype all --redop all --sizes 70000")
                  .passed(2UL * (3 * 36 + 7 * 8 + 1)));
  EXPECT_TRUE(Launched(1, std::string(small) + "--sizes 8,1M --in-place --cache cold").passed(42));
  EXPECT_TRUE(Launched(3, std::string(small) + "--sizes 100,300K --root 2 --in-place --cache warm")
                  .passed(42));
  EXPECT_TRUE(Launched(5, std::string(small) +
                              "--sizes 20K,1M --root 4 --ranks-per-node 2 --dtype bf16 --redop avg")
                  .passed(42));
}

TEST(Coll, TakesTheSpellingsOfNcclTestsAndLabelsItsOwnReductions) {
  const Launched run(
      4, std::string(small) +
             "--op All_Reduce,allreduce,ALL_GATHER --dtype Half,float --redop SUM --sizes 4,1000");
  ASSERT_TRUE(run.passed(12));
  const Row half =
      only(run.cases(),
           {{"op", "allreduce"}, {"backend", "mpi"}, {"dtype", "fp16"}, {"size_bytes", "1000"}});
  EXPECT_THAT(half.at("note"), HasSubstr("user-defined"));
  EXPECT_NEAR(number(half, "busbw_GBs"), 1.5 * number(half, "algbw_GBs"), 1e-5);
  EXPECT_EQ(run.cases({{"op", "allreduce"}, {"dtype", "fp32"}, {"note", ""}}).size(), 4U);
  EXPECT_EQ(run.cases({{"op", "allgather"}, {"size_bytes", "960"}}).size(), 4U);
  EXPECT_EQ(run.cases({{"op", "allgather"}, {"size_bytes", "4"}, {"status", "skipped"}}).size(),
            4U);
  EXPECT_EQ(run.rank(0).cases.at(0).facts.at("batch"), 256);
}

TEST(Coll, EachGroupIsReportedAlone) {
  const std::string five =
      "coll --backend mpi,shm --case-time 10ms --op allreduce --sizes 64K --ranks-per-node 3 "
      "--split ";
  const std::map<std::string, Words> shapes{
      {"node", {"3/1", "2/1"}}, {"rail", {"2/2", "2/2", "1/1"}}, {"4", {"4/2", "1/1"}}};
  for (const auto& [how, groups] : shapes) {
    const Launched run(5, five + how);
    ASSERT_TRUE(run.passed(2 * groups.size())) << how;
    for (std::size_t group = 0; group < groups.size(); ++group) {
      const Row row = only(run.cases(), {{"backend", "shm"}, {"group", std::to_string(group)}});
      EXPECT_EQ(row.at("ranks") + "/" + row.at("nodes"), groups[group]) << how;
    }
  }
}

TEST(Coll, TheFloorSharesARootsWorkAmongTheRanks) {
  const Launched run(4, std::string(small) + "--op gather --sizes 400000");
  const Facts facts = run.rank(3).cases.at(0).facts;
  EXPECT_NEAR(facts.at("floor_us"),
              std::max(200 / facts.at("memory_mixed_GBs"),
                       75 / value_or(facts, "core_to_core_GBs", HUGE_VAL)),
              1e-6);
}

TEST(Coll, TheFloorOfASmallCallIsAFlagAndItsLines) {
  const Launched run(2, "coll --backend shm --samples 2 --op allreduce,broadcast --sizes 256");
  const RankRecord record = run.rank(0);
  const Facts& sum = record.cases.at(0).facts;
  if (!sum.contains("core_to_core_GBs")) GTEST_SKIP() << "the ranks have no cores of their own";
  EXPECT_NEAR(sum.at("floor_us"),
              std::max(sum.at("flag_us") + 0.192 / sum.at("core_to_core_GBs"),
                       0.512 / sum.at("memory_mixed_GBs")),
              1e-9);
  EXPECT_FALSE(record.cases.at(1).facts.contains("flag_us")) << "a root can run ahead";
}

TEST(Coll, ChoicesAreRecordedAndCanBeRepeated) {
  const std::string command =
      "coll --backend shm --samples 1 --op allreduce --sizes 64K --choices ";
  const Launched first(2, command + "shm.allreduce=pull-streaming");
  ASSERT_TRUE(first.passed(1));
  const Launched second(2, command + first.path());
  for (const char* key : {"choice.shm.allreduce", "choice.shm.gather"})
    EXPECT_EQ(second.rank(0).environment.at(key), first.rank(0).environment.at(key));
  EXPECT_EQ(second.rank(0).environment.at("choice.shm.allreduce"), "pull-streaming");
  EXPECT_THAT(Launched(2, command + "allreduce=pull").outcome.err,
              HasSubstr("write it as shm.allreduce=push"));
  EXPECT_THAT(Launched(2, command + "shm.allreduce=x").outcome.err,
              HasSubstr("--choices: allreduce: 'x' is not known"));
}

TEST(Coll, AFlippedBitSpoilsOnlyItsGroup) {
  const Launched run(
      4, "coll --backend mpi --op allreduce --sizes 1M --split 2 --warmup 0 --samples 5",
      flipping("Allreduce 3 5 4 400"));
  EXPECT_EQ(run.outcome.status, 1);
  EXPECT_EQ(only(run.cases(), {{"group", "0"}}).at("status"), "ok");
  EXPECT_THAT(only(run.cases(), {{"status", "wrong"}}).at("note"),
              HasSubstr("rank 3, sample 4, element 100 of the result"));
}

TEST(Coll, BuffersPastTwoGibielementsWork) {
  for (const std::string backend : {"mpi", "shm"}) {
    const Launched run(2,
                       "coll --op allreduce,broadcast --dtype int8 --in-place --sizes 2049M "
                       "--samples 1 --warmup 0 --backend " +
                           backend);
    if (run.outcome.err.find("on one host, which has") != std::string::npos)
      GTEST_SKIP() << run.outcome.err;
    EXPECT_TRUE(run.passed(2));
  }
}

TEST(Async, WaitsCompleteAsTheirKindPromises) {
  const Launched run(2, "async --backend mpi,shm --sizes 1K,1M --samples 3 --warmup 0 --bind core");
  ASSERT_TRUE(run.passed(26));
  EXPECT_EQ(run.rank(0).environment.at("thread_level"), "serialized");
  EXPECT_THAT(run.cases({{"op", "overlap"}, {"status", "skipped"}}).at(0).at("note"),
              HasSubstr("spare core"));
  for (const std::string backend : {"mpi", "shm"}) {
    const Rows rows = run.table("async/" + backend + "/timing_summary.csv");
    EXPECT_EQ(where(rows, {{"samples", "6"}}).size(), 12U);
    EXPECT_EQ(where(rows, {{"mode", "sync_api"},
                           {"median_host_enqueue_us", "nan"},
                           {"completed_after_wait_rate", "nan"}})
                  .size(),
              4U);
    EXPECT_EQ(
        where(rows, {{"mode", "async_device_sync"}, {"completed_after_wait_rate", "1.000000"}})
            .size(),
        4U);
    EXPECT_EQ(where(rows, {{"mode", "async_wait"},
                           {"blocking_wait", "1"},
                           {"completed_after_wait_rate", "1.000000"}})
                  .size(),
              2U);
    const Rows scope = run.table("async/" + backend + "/stream_scope_summary.csv");
    EXPECT_GT(number(only(scope, {{"metric", "free_stream_before_wait_stream_rate"}}), "value"),
              0.5);
    EXPECT_LT(number(only(scope, {{"metric", "completed_after_wait_rate"}}), "value"), 0.5);
  }
}

TEST(Async, OverlapRunsWithASpareCore) {
  if (run_program({"sh", "-c", "lscpu -p=core | grep -v '#' | sort -u | wc -l"}).out == "1\n" ||
      run_program({"nproc"}).out == "1\n")
    GTEST_SKIP() << "this machine has one core";
  const Scratch scratch;
  // Without a launcher the one rank has every core.
  const Outcome outcome = run_moebench(
      split("async --backend shm --sizes 1M --samples 2 --out " + scratch.path("run"), ' '));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const Row row = only(read_csv(scratch.path("run/async/shm/overlap_summary.csv")),
                       {{"size_bytes", "1048576"}});
  const auto median = [&](const char* mode) {
    return number(only(read_csv(scratch.path("run/summary.csv")), {{"mode", mode}}), "median_us");
  };
  const double alone = median("allreduce_alone");
  const double compute = median("compute_alone");
  EXPECT_NEAR(number(row, "compute_us"), compute, 1e-3);
  const double saved = alone + compute - median("together");
  EXPECT_NEAR(number(row, "overlap_percent"),
              std::clamp(100 * saved / std::min(alone, compute), 0.0, 100.0), 0.01);
}

TEST(Suite, RunsEveryBenchmarkAndSaysWhatItSkipped) {
  const Launched run(2, "suite --preset quick --samples 1 --warmup 0");
  ASSERT_EQ(run.outcome.status, 0) << run.outcome.err;
  for (const char* benchmark : {"moe", "coll", "async", "p2p"}) {
    for (const char* backend : {"mpi", "shm"}) {
      EXPECT_FALSE(
          run.cases({{"benchmark", benchmark}, {"backend", backend}, {"status", "ok"}}).empty())
          << benchmark;
    }
  }
  EXPECT_EQ(run.cases({{"thread_level", "serialized"}}).size(), run.cases().size());
  EXPECT_TRUE(run.cases({{"status", "skipped"}, {"note", ""}}).empty());
  EXPECT_FALSE(run.cases({{"backend", "nccl"}}).empty());
}

}  // namespace
}  // namespace moebench::test
