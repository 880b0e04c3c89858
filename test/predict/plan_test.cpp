#include "../workload/helpers.hpp"
#include "planned.hpp"

namespace moebench::test {
namespace {

TEST(Plan, TheFloorOfDeepSeekOnFourNodesMatchesTheClosedForm) {
  const Json list = plan({"--model", "deepseek-v3", "--dtype", "fp8", "--tokens", "4096",
                          "--routing", "uniform", "--ranks", "1,8,32", "--ranks-per-node", "8",
                          "--intra-node", "200GB/s", "--inter-node", "400Gb/s"});
  ASSERT_EQ(list.size(), 3);
  EXPECT_EQ(number(list[0], {"dispatch_floor_us"}), 0);
  // A token reaches 5.29 of 8 ranks, 7 in 8 of them remote.
  EXPECT_NEAR(number(list[1], {"dispatch_floor_us"}), 4096 * 5.29 * 7 / 8 * 7392 / 200e3, 7);
  const Json& four_nodes = list[2];
  EXPECT_EQ(number(four_nodes, {"ranks"}), 32);
  EXPECT_NEAR(number(four_nodes, {"dispatch_floor_us"}), 1640, 20);
  EXPECT_NEAR(number(four_nodes, {"combine_floor_us"}), 1640.0 * 14336 / 7392, 40);
  EXPECT_NEAR(number(four_nodes, {"dispatch_floor_no_dedup_us"}), 4096 * 6 * 7392 / 50e3, 70);
  EXPECT_NEAR(number(four_nodes, {"dispatch_bytes_by_convention", "node_dedup"}) / 58e3, 1890, 10);
  EXPECT_NEAR(number(four_nodes, {"expert_skew"}), 1, 0.04);
  EXPECT_NEAR(number(four_nodes, {"rank_skew"}), 1, 0.02);
}

TEST(Plan, CountsEveryHopOfAKnownTrace) {
  // Rank 1 sends 10 tokens of 1000 bytes to one expert on itself, one on rank 0, two on rank 2 and
  // one on rank 3. Its gateway to the second node is rank 3.
  const Scratch scratch;
  const Json list =
      plan({"--hidden",         "500",
            "--experts",        "8",
            "--topk",           "5",
            "--tokens",         "10",
            "--ranks",          "4",
            "--ranks-per-node", "2",
            "--empty-ranks",    "0,2-3",
            "--intra-node",     "1GB/s",
            "--inter-node",     "100MB/s",
            "--routing",        scratch.write("a \"b\".csv", "id0,id1,id2,id3,id4\n2,0,4,5,6\n")});
  ASSERT_EQ(list.size(), 1);
  const Json& item = list[0];
  EXPECT_EQ(item.at("routing"), "a \"b\".csv empty=0,2-3");
  EXPECT_EQ(number(item, {"dispatch_bytes", "local"}), 10000 / 4);
  EXPECT_EQ(number(item, {"dispatch_bytes", "intra_node"}), 20000 / 4);
  EXPECT_EQ(number(item, {"dispatch_bytes", "inter_node"}), 10000 / 4);
  EXPECT_EQ(number(item, {"dispatch_bytes", "peak_intra_node"}), 10000);
  EXPECT_EQ(number(item, {"dispatch_bytes_no_dedup", "peak_inter_node"}), 30000);
  EXPECT_EQ(number(item, {"dispatch_floor_us"}), 100);
  EXPECT_EQ(number(item, {"combine_floor_no_dedup_us"}), 300);
  EXPECT_EQ(number(item, {"expert_skew"}), 1.6);
  EXPECT_EQ(number(item, {"rank_skew"}), 1.6);
  EXPECT_EQ(number(item, {"busiest_rank"}), 2);
  EXPECT_EQ(number(item, {"memory_bytes"}), 10 * (2 * 1000 + 5 * 8) + 10 * 2 * 1000);
}

TEST(Plan, AHotRankIsBoundByWhatItReceives) {
  const Json list = plan({"--model", "llama4-maverick", "--tokens", "1000", "--routing", "skew:11",
                          "--ranks", "11", "--ranks-per-node", "4", "--redundant-experts", "110"});
  ASSERT_EQ(list.size(), 2);
  const Json& before = list[0];
  EXPECT_EQ(number(before, {"nodes"}), 3);
  EXPECT_EQ(number(before, {"dispatch_bytes_no_dedup", "peak_inter_node"}), 7 * 1000 * 10240);
  EXPECT_EQ(number(before, {"dispatch_bytes", "peak_inter_node"}), 2 * 1000 * 10240);
  EXPECT_EQ(number(before, {"dispatch_bytes", "peak_intra_node"}), 8 * 1000 * 10240);
  EXPECT_EQ(number(list[1], {"redundant_experts"}), 110);
  EXPECT_LT(number(list[1], {"rank_skew"}), 1.15);
}

TEST(Plan, TheTableHasARowForEachSizeAndFollowsTheSeed) {
  const Words words{"plan", "--model", "mixtral-8x7b", "--tokens", "64", "--ranks", "4:16"};
  const Outcome outcome = run_moebench(words);
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("mixtral-8x7b: 64 tokens a rank, hidden 4096, top-2 of 8"),
                    HasSubstr("\n    4      1 "), HasSubstr("\n   16      2 "),
                    HasSubstr("ranks outnumber experts")));
  EXPECT_EQ(run_moebench(words).out, outcome.out);
  EXPECT_NE(run_moebench(words + Words{"--seed", "2"}).out, outcome.out);
}

TEST(Plan, SaysWhatShareOfTheExpertsARankStores) {
  const Words words{"plan",    "--model", "mixtral-8x7b",        "--tokens", "4",
                    "--ranks", "3",       "--redundant-experts", "2"};
  EXPECT_THAT(run_moebench(words).out,
              AllOf(HasSubstr(" 8  3 (37.5%)"), HasSubstr("8+2  4 (50.0%)")));
  EXPECT_THAT(run_moebench(words + Words{"--json"}).out,
              AllOf(HasSubstr("\"experts_per_rank\": 3,"), HasSubstr("\"experts_per_rank\": 4,")));
}

TEST(Plan, SizesWithDifferentWorstLayersShareATable) {
  const Scratch scratch;
  const std::string counts = scratch.write("c.csv", "layer,e0,e1,e2,e3\n0,4,4,1,1\n1,5,0,3,2\n");
  const std::string out = run_moebench({"plan", "--experts", "4", "--topk", "1", "--tokens", "64",
                                        "--ranks", "2,4", "--routing", counts, "--layer", "worst"})
                              .out;
  EXPECT_THAT(out, testing::ContainsRegex("layer=0\n    4 [^\n]*layer=1\n"));
}

TEST(Plan, GatheringMovesEveryTokenAndWinsOnFewRanks) {
  const Words words = split(
      "--hidden 500 --experts 64 --topk 4 --tokens 1000 --routing uniform "
      "--ranks 16,2,8 --ranks-per-node 8 --intra-node 1GB/s --inter-node 1GB/s",
      ' ');
  const Json list = plan(words + Words{"--route", "allgather,alltoall"});
  ASSERT_EQ(list.size(), 6);
  EXPECT_EQ(list[0].at("route"), "allgather");
  // A rank passes its own megabyte and one from the other node on to 7 neighbours.
  EXPECT_EQ(number(list[0], {"dispatch_bytes", "inter_node"}), 1e6);
  EXPECT_EQ(number(list[0], {"dispatch_floor_us"}), 14000);
  EXPECT_EQ(number(list[0], {"dispatch_bytes_no_dedup", "inter_node"}), 8e6);
  EXPECT_EQ(number(list[0], {"memory_bytes"}), number(list[1], {"memory_bytes"}) + 16e6);
  EXPECT_EQ(list[3].at("faster_route"), "alltoall");
  EXPECT_EQ(list[3].at("faster_route_no_dedup"), "allgather");
  Json unnamed = list[1];
  for (const char* key : {"route", "faster_route", "faster_route_no_dedup"}) unnamed.erase(key);
  EXPECT_EQ(plan(words)[0], unnamed);
  EXPECT_THAT(
      run_moebench(Words{"plan", "--route", "alltoall,allgather"} + words).out,
      HasSubstr("without dedup: allgather is faster at 2 ranks; alltoall is faster at 8 to 16 "
                "ranks. The faster one changes between 2 and 8 ranks."));
}

TEST(Plan, GatheringEqualsSendingEveryTokenToEveryRank) {
  // The last node is smaller, so its ranks are the gateways of unequal numbers of sources.
  const Json list = plan(
      split("--hidden 500 --experts 11 --topk 11 --tokens 3 --ranks 11 --ranks-per-node 4 --route "
            "alltoall,allgather",
            ' '));
  EXPECT_EQ(list[1].at("dispatch_bytes"), list[0].at("dispatch_bytes"));
  EXPECT_EQ(list[1].at("dispatch_bytes_no_dedup"), list[0].at("dispatch_bytes_no_dedup"));
}

TEST(Plan, IdentityExpertsLowerTheTrafficAndUnknownKeysAreWarnedOf) {
  const Scratch scratch;
  const Words words{"--ranks", "8", "--tokens", "4096", "--model", scratch.write("m.json", R"({
    "hidden_size": 1024, "n_routed_experts": 64, "zero_expert_num": 32, "moe_topk": 6,
    "odd_experts": 2})")};
  const Json item = plan(words).at(0);
  // A token misses a rank's 8 experts in C(88, 6) of C(96, 6) cases.
  EXPECT_NEAR(number(item, {"dispatch_bytes_by_convention", "remote_ranks"}), 24.39e6, 0.05e6);
  EXPECT_NEAR(number(item, {"dispatch_bytes_by_convention", "selections_plus16"}), 33.82e6, 0.07e6);
  EXPECT_THAT(run_moebench(Words{"plan"} + words).err,
              AllOf(HasSubstr("moebench: warning: "), HasSubstr("odd_experts (line 3)")));
}

TEST(Plan, TheLargestClusterIsNotCountedPairByPair) {
  // That takes over a minute. The limit is of processor time, which a busy machine does not raise.
  const std::string script =
      "ulimit -t 15; exec \"$0\" plan --ranks 65536 --tokens 8 --route alltoall,allgather";
  EXPECT_EQ(run_program({"sh", "-c", script, moebench_path()}).status, 0);
}

TEST(Plan, BadInputExitsWithTwoAndPrintsNoResult) {
  const std::vector<Words> bad{{"--ranks", "0"},          {"--ranks", "1M"},
                               {"--ranks-per-node", "0"}, {"--inter-node", "50"},
                               {"--tokens", "128,100M"},  {"--tokens", "1M", "--ranks", "8,64K"},
                               {"--routing", "gone.csv"}, {"--redundant-experts", "1G"},
                               {"--route", "ring"}};
  for (const Words& words : bad) {
    const Outcome outcome = run_moebench(Words{"plan"} + words);
    EXPECT_EQ(outcome.status, 2) << words[0];
    EXPECT_THAT(outcome.err, HasSubstr(words[0]));
    EXPECT_EQ(outcome.out, "");
  }
}

}  // namespace
}  // namespace moebench::test
