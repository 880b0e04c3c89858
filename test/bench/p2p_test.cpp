#include <thread>

#include "support/launched.hpp"

namespace moebench::test {
namespace {

/// One NUMA node, whatever this machine has, so that each pattern runs once.
constexpr const char* unbound = "p2p --backend mpi,shm --warmup 0 --bind none ";

TEST(P2p, EveryPairAndPatternOnUnevenNodes) {
  const Launched run(5, std::string(unbound) + "--sizes 33K,300001 --ranks-per-node 3 --samples 2");
  ASSERT_TRUE(run.passed(2UL * (20 * 3 + 8)));
  EXPECT_THAT(run.text("summary.md"),
              AllOf(HasSubstr("shm: 20 of 20 measured pairs passed"),
                    HasSubstr("12 have no peer access"), HasSubstr("0 to 3")));
  for (const std::string folder : {"p2p/mpi/", "p2p/shm/"}) {
    EXPECT_EQ(run.table(folder + "pair_summary.csv").size(), 40U);
    EXPECT_EQ(where(run.table(folder + "size_summary.csv"), {{"samples", "40"}}).size(), 2U);
    EXPECT_EQ(only(run.table(folder + "concurrency_summary.csv"), {{"pattern", "ring_5_edges"}})
                  .at("edges"),
              "5");
    EXPECT_GT(number(only(run.table(folder + "summary.csv"),
                          {{"metric", "largest_message_link_efficiency_percent"}}),
                     "value"),
              0);
  }
  EXPECT_EQ(run.cases({{"op", "latency"}, {"src", "4"}, {"dst", "0"}}).size(), 2U);
  EXPECT_EQ(run.rank(0).attachments.count("hwloc_xml") + run.rank(1).attachments.count("hwloc_xml"),
            1U);
}

TEST(P2p, APatternThatNeedsMoreRanksIsSkippedWithTheReason) {
  const Launched two(
      2, std::string(unbound) + "--sizes 1K --patterns Disjoint_Pairs,ring_2_edges --cache warm");
  ASSERT_TRUE(two.passed(10));
  EXPECT_EQ(two.cases({{"status", "ok"}, {"samples", "10"}}).size(), 10U);
  EXPECT_EQ(
      two.cases({{"pattern", "disjoint_pairs"}, {"note", "the pattern needs at least 4 ranks"}})
          .size(),
      2U);
  const Launched one(1, std::string(unbound) + "--sizes 1K");
  EXPECT_EQ(one.outcome.status, 2) << "a run that measures nothing must not pass";
  EXPECT_THAT(one.outcome.err, HasSubstr("at least 2 ranks"));
}

TEST(P2p, PatternsAreRepeatedOnEachNumaNode) {
  if (std::thread::hardware_concurrency() < 2) GTEST_SKIP() << "two NUMA nodes need two CPUs";
  const Words two_nodes{"HWLOC_SYNTHETIC=node:2 core:1 pu:1", "HWLOC_THISSYSTEM=1"};
  const std::string command =
      "p2p --backend shm --sizes 256K --samples 2 --patterns ring --peers 1";
  // Three ranks share cores anyway, so they may crowd onto one.
  const Launched crowded(3, command, two_nodes);
  ASSERT_TRUE(crowded.passed(6));
  for (const char* numa : {"0", "1"})
    EXPECT_EQ(
        where(crowded.table("p2p/shm/concurrency_summary.csv"), {{"cpu_numa_node", numa}}).size(),
        1U);
  EXPECT_NE(only(crowded.table("p2p/shm/summary.csv"), {{"metric", "numa_max_abs_delta_percent"}})
                .at("value"),
            "nan");
  // Two would lose their own cores, so the pattern runs where they are.
  const Launched roomy(2, command, two_nodes);
  EXPECT_EQ(roomy.cases({{"op", "pattern"}, {"status", "skipped"}}).size(), 2U);
  EXPECT_EQ(only(roomy.cases(), {{"op", "pattern"}, {"status", "ok"}}).at("numa"), "-1");
}

TEST(P2p, ManyRanksRunDisjointPairsTogether) {
  const Launched run(18,
                     "p2p --backend shm --sizes 128K --samples 1 --warmup 0 --patterns none "
                     "--peers 2 --ranks-per-node 6");
  ASSERT_TRUE(run.passed(18UL * 2 * 2));
  EXPECT_THAT(run.outcome.err, HasSubstr("[1/8] p2p round"));
  EXPECT_THAT(run.outcome.out, AllOf(HasSubstr("from / to node"), HasSubstr("36 measured pairs"),
                                     HasSubstr("out of 306")));
}

TEST(P2p, AFlippedBitFailsItsPair) {
  const Launched run(2, "p2p --backend mpi --sizes 1M --patterns none --warmup 0",
                     flipping("Irecv 1 10 9 777"));
  EXPECT_EQ(run.outcome.status, 1);
  EXPECT_THAT(only(run.cases(), {{"status", "wrong"}, {"src", "0"}, {"dst", "1"}}).at("note"),
              HasSubstr("rank 1, sample 9, element 777 of the copy from rank 0"));
  EXPECT_THAT(run.outcome.out, HasSubstr("1 of 2 measured pairs passed"));
}

}  // namespace
}  // namespace moebench::test
