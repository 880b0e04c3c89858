#include <filesystem>
#include <set>

#include "support/launched.hpp"

namespace moebench::test {
namespace {

constexpr const char* small = "moe --backend mpi,shm --samples 3 --warmup 1 ";

TEST(Moe, ARealModelFileEndsInEveryTable) {
  SKIP_WITHOUT_DATA();
  const Launched run(2, std::string(small) + "--tokens 4,32 --routing uniform",
                     {"HF_TOKEN=hidden", "NCCL_DEBUG=WARN"},
                     {"--model", data_path("models/DeepSeek-V3.json")});
  ASSERT_TRUE(run.passed(12));
  EXPECT_THAT(run.text("summary.csv") + run.text("moe/shm/traffic_summary.csv"),
              Not(testing::ContainsRegex("layout|route|chain")));
  EXPECT_THAT(run.outcome.out, HasSubstr("32 x 7168, top-8 of 256, bf16, uniform"));
  EXPECT_THAT(run.outcome.err,
              AllOf(HasSubstr("[1/2] moe"), HasSubstr("left\n"), Not(HasSubstr("\r"))));
  const Row trip = only(run.cases(), {{"backend", "shm"}, {"op", "roundtrip"}, {"tokens", "32"}});
  EXPECT_EQ(number(trip, "size_bytes"), 2 * 32 * 8 * 7168 * 2);
  EXPECT_GT(number(trip, "limit_percent"), 0);
  for (const char* table :
       {"moe/mpi/dispatch_perf_summary.csv", "moe/shm/combine_perf_summary.csv"}) {
    const Rows rows =
        where(run.table(table),
              {{"CaseId", "shape_32_7168_8_256_2"}, {"ExpertPerPe", "128"}, {"Loops", "3"}});
    ASSERT_EQ(rows.size(), 2U);
    EXPECT_LT(number(only(rows, {{"Metric", "comm_only"}}), "CoreMaxTime/us"),
              number(only(rows, {{"Metric", "full_op"}}), "CoreMaxTime/us"));
  }
  const RankRecord rank = run.rank(1);
  EXPECT_EQ(rank.environment.at("env.NCCL_DEBUG"), "WARN");
  EXPECT_EQ(rank.environment.at("thread_level"), "single");
  EXPECT_THAT(run.text("raw/rank00001.h5"), Not(HasSubstr("HF_TOKEN")));
  const Facts& facts = rank.cases.at(9).facts;
  EXPECT_EQ(rank.cases.at(9).key.backend, "shm");
  // Pulling needs room for each token and for its partial sum in FP32.
  EXPECT_LE(facts.at("memory_bytes"), 1.2 * facts.at("io_bytes") + 32 * 7168 * (2 + 4));
}

TEST(Moe, ReportRebuildsTheSameTablesFromTheRankFiles) {
  const Launched run(3, std::string(small) + "--model olmoe --tokens 5");
  ASSERT_TRUE(run.passed(6));
  const Words names{"summary.csv", "summary.md", "moe/shm/dispatch_perf_summary.csv",
                    "moe/mpi/traffic_matrix.csv"};
  Words before;
  for (const std::string& name : names) {
    before.push_back(run.text(name));
    std::filesystem::remove(run.path(name));
  }
  EXPECT_EQ(run_moebench({"report", run.path()}).out, run.outcome.out);
  for (std::size_t i = 0; i < names.size(); ++i) EXPECT_EQ(run.text(names[i]), before[i]);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(run.path("raw")), {}), 3);
}

TEST(Moe, OddShapesPassInEveryTypeAndMode) {
  const std::string odd =
      std::string(small) +
      "--hidden 2881 --experts 60 --topk 22,40 --tokens 7 --dtype bf16,fp16,fp32,int32,fp8 ";
  EXPECT_TRUE(
      Launched(5,
               odd + "--layout rank --ranks-per-node 2 --empty-ranks 2 --dropped 20 --check first")
          .passed(60));
  EXPECT_TRUE(
      Launched(7, odd + "--ranks-per-node 3 --uneven-tokens 60 --empty-ranks 2 --dropped 20")
          .passed(60));
  EXPECT_TRUE(Launched(1, odd + "--cache cold").passed(60));
  EXPECT_TRUE(Launched(3, odd + "--cache warm --check first").passed(60));
  EXPECT_TRUE(Launched(4, std::string(small) +
                              "--hidden 1 --experts 3 --topk 1 --tokens 1 --ranks-per-node 2")
                  .passed(6));
}

/// `bits` cases, each with another bit flipped in the last of its samples, on one leg.
void expect_every_bit_found(const std::string& options, const std::string& call, int leg, int bits,
                            int byte, int element) {
  SCOPED_TRACE(options);
  Words tokens;
  for (int i = 0; i < bits; ++i) tokens.push_back(std::to_string(128 + i));
  const Launched run(2,
                     "moe --hidden 512 --experts 16 --topk 4 --warmup 1 --samples 4 " + options +
                         " --tokens " + join(tokens, ","),
                     flipping(fmt::format("{} 1 10 {} {}", call, 8 + leg, byte)));
  EXPECT_EQ(run.outcome.status, 1) << run.outcome.err;
  EXPECT_THAT(run.outcome.out, HasSubstr("WRONG DATA"));
  EXPECT_EQ(run.cases({{"op", leg == 0 ? "combine" : "dispatch"}, {"status", "ok"}}).size(), bits);
  EXPECT_EQ(run.cases({{"op", "roundtrip"}, {"status", "wrong"}}).size(), bits);
  for (const Row& row : run.cases({{"op", leg == 0 ? "dispatch" : "combine"}})) {
    EXPECT_EQ(row.at("status"), "wrong");
    EXPECT_THAT(row.at("note"),
                AllOf(HasSubstr(fmt::format("rank 1, sample 3, element {} of", element)),
                      HasSubstr("expected"), HasSubstr("found")));
  }
  EXPECT_EQ(run_moebench({"report", run.path()}).status, 1);
}

TEST(Moe, OneFlippedBitInALateSampleIsFoundAtEveryPositionOnBothLegs) {
  for (const int leg : {0, 1}) {
    expect_every_bit_found("--backend mpi --dtype bf16", "Alltoallv", leg, 16, 200, 100);
    expect_every_bit_found("--backend mpi --dtype fp16", "Alltoallv", leg, 16, 200, 100);
    expect_every_bit_found("--backend mpi --dtype fp32", "Alltoallv", leg, 32, 200, 50);
    expect_every_bit_found("--backend mpi --dtype int32", "Alltoallv", leg, 32, 200, 50);
    expect_every_bit_found("--backend shm --ranks-per-node 1 --choices shm.moe.piece=1M", "Irecv",
                           leg, 16, 200, 100);
  }
  expect_every_bit_found("--backend mpi --dtype fp8", "Alltoallv", 0, 8, 200, 200);
  // The scale of the second block.
  expect_every_bit_found("--backend mpi --dtype fp8", "Alltoallv", 0, 32, 516, 128);
}

TEST(Moe, SmallBlockFormatsPassAndCountTheirBytes) {
  const std::string formats =
      std::string(small) + "--experts 8 --topk 2 --tokens 3 --dtype mxfp8,mxfp4,nvfp4 ";
  EXPECT_TRUE(
      Launched(3, formats + "--hidden 1061 --layout expert,rank --ranks-per-node 2").passed(36));
  const Launched run(2, formats + "--hidden 7168");
  ASSERT_TRUE(run.passed(18));
  for (const auto& [dtype, code_bytes, row_bytes] :
       {std::tuple{"mxfp8", 7168, 7392}, {"mxfp4", 3584, 3808}, {"nvfp4", 3584, 4032}}) {
    EXPECT_EQ(number(only(run.cases({{"op", "dispatch"}, {"backend", "shm"}}), {{"dtype", dtype}}),
                     "size_bytes"),
              3 * 2 * row_bytes);
    EXPECT_EQ(number(only(run.table("moe/shm/dispatch_perf_summary.csv"),
                          {{"Dtype", dtype}, {"Metric", "full_op"}}),
                     "DataSize/B"),
              3 * 2 * code_bytes);
  }
}

TEST(Moe, AFlippedBitInARowIsFoundInTheRankLayout) {
  for (const int leg : {0, 1}) {
    expect_every_bit_found("--layout rank --backend mpi", "Alltoallv", leg, 16, 200, 100);
  }
}

TEST(Moe, AFlippedBitInAnOriginIdOrWeightIsFound) {
  // After the list's first word comes the first label: rank, token, two ids and two weights.
  for (const auto& [word, what] : {std::pair{1, "origin of row 0"},
                                   {2, "origin of row 0"},
                                   {3, "id in slot 0 of row 0"},
                                   {6, "weight in slot 1 of row 0"}}) {
    const Launched run(1,
                       "moe --backend mpi --layout rank --hidden 64K --experts 4 --topk 2 --tokens "
                       "16 --warmup 1 --samples 3",
                       flipping(fmt::format("lists 0 4 3 {}", 4 * word)));
    EXPECT_EQ(run.outcome.status, 1) << run.outcome.err;
    EXPECT_THAT(only(run.cases(), {{"op", "dispatch"}}).at("note"),
                AllOf(HasSubstr("sample 2"), HasSubstr(what)));
    EXPECT_EQ(run.cases({{"op", "combine"}, {"status", "ok"}}).size(), 1U);
  }
}

TEST(Moe, EachLayoutHasItsOwnBytesFloorAndBaseline) {
  // Every token has two experts on each rank.
  const Launched run(
      2, std::string(small) + "--hidden 64K --experts 4 --topk 4 --tokens 8 --layout expert,rank");
  ASSERT_TRUE(run.passed(12));
  constexpr double token_bytes = 8 * 65536 * 2;
  for (const auto& [layout, copies] : {std::pair{"expert", 4}, {"rank", 2}}) {
    const auto trip = [&, layout = layout](const char* backend) {
      return only(run.cases(), {{"op", "roundtrip"}, {"layout", layout}, {"backend", backend}});
    };
    EXPECT_EQ(number(trip("shm"), "size_bytes"), 2 * copies * token_bytes);
    for (const std::string backend : {"mpi", "shm"}) {
      const Rows legs =
          where(run.table("moe/" + backend + "/traffic_summary.csv"), {{"layout", layout}});
      EXPECT_EQ(legs.size(), 2U);
      for (const Row& leg : legs) EXPECT_EQ(number(leg, "local_bytes"), copies * token_bytes / 2);
    }
    const double ratio = number(trip("mpi"), "median_us") / number(trip("shm"), "median_us");
    EXPECT_THAT(run.text("summary.md"), testing::ContainsRegex(fmt::format(
                                            "by {}, uniform . shm [^\n]* {:.2f}x", layout, ratio)));
  }
  const RankRecord record = run.rank(0);
  const Facts& by_expert = record.cases.at(0).facts;
  const Facts& by_rank = record.cases.at(6).facts;
  EXPECT_EQ(by_expert.at("io_bytes"), 6 * token_bytes);
  EXPECT_EQ(by_rank.at("io_bytes"), 4 * token_bytes);
  EXPECT_LT(by_rank.at("floor_us"), by_expert.at("floor_us"));
  EXPECT_LT(by_rank.at("memory_bytes"), by_expert.at("memory_bytes"));
  const Rows table = run.table("moe/shm/dispatch_perf_summary.csv");
  for (const char* id : {"shape_8_65536_4_4_2", "shape_8_65536_4_4_2_by_rank"})
    EXPECT_EQ(where(table, {{"CaseId", id}}).size(), 2U);
}

TEST(Moe, EachRouteHasItsOwnRowsInTheTablesAndAPeriod) {
  const Launched run(
      4, std::string(small) +
             "--hidden 130 --experts 7 --topk 3 --tokens 9 --dtype bf16,fp8 --layout expert,rank "
             "--route alltoall,allgather --chain 3 --ranks-per-node 2 --empty-ranks 1 "
             "--uneven-tokens 50 --dropped 20");
  ASSERT_TRUE(run.passed(64));
  EXPECT_EQ(run.cases({{"op", "period"}, {"chain", "3"}, {"route", "allgather"}}).size(), 8U);
  EXPECT_EQ(run.cases({{"chain", ""}}).size(), 48U);
  EXPECT_THAT(run.outcome.out, AllOf(testing::ContainsRegex("roundtrip +period"),
                                     HasSubstr("shm period, hidden 130")));
  const Rows legs = where(run.table("moe/shm/traffic_summary.csv"),
                          {{"route", "allgather"}, {"layout", "expert"}, {"dtype", "fp8"}});
  EXPECT_EQ(legs.size(), 2U);
  for (const Row& leg : legs) {
    // Padded, each rank's rows go to one other node, and to a second rank on both.
    const double block = number(leg, "tokens") * (leg.at("op") == "dispatch" ? 140 : 260);
    EXPECT_EQ(number(leg, "network_bytes"), block);
    EXPECT_EQ(number(leg, "node_bytes"), 2 * block);
  }
  const Rows times = where(run.table("moe/mpi/combine_perf_summary.csv"),
                           {{"Metric", "comm_only"}, {"Dtype", "bf16"}});
  std::set<std::string> ids;
  for (const Row& row : times) ids.insert(row.at("CaseId"));
  EXPECT_EQ(times.size(), 4U);
  EXPECT_EQ(ids.size(), 4U);
}

TEST(Moe, AFlippedBitIsFoundOnBothLegsOfTheAllgatherRoute) {
  for (const auto& [call, op] :
       {std::pair{"Allgather", "dispatch"}, {"Reduce_scatter", "combine"}}) {
    // Every token has experts on both ranks, so no gathered row goes unused.
    const Launched run(2,
                       "moe --backend mpi --route allgather --hidden 512 --experts 4 --topk 4 "
                       "--tokens 128 --warmup 1 --samples 3",
                       flipping(fmt::format("{} 1 4 3 200", call)));
    EXPECT_EQ(run.outcome.status, 1) << run.outcome.err;
    EXPECT_THAT(only(run.cases(), {{"op", op}}).at("note"),
                HasSubstr("rank 1, sample 2, element 100 of"));
    EXPECT_EQ(run.cases({{"status", "ok"}}).size(), 1U);
  }
}

TEST(Moe, AFaultInAMiddlePairOfAChainIsFound) {
  // The calls are 4 for the round trips, 10 that find the chain's memory, and 10 for each sample.
  for (const auto& [fault, place] : {std::pair{"Alltoallv 0 1000 28 200", "100 of row"},
                                     {"Alltoallv 0 1000 29 200", "100 of the row returned"},
                                     {"lost 0 1000 29 0", "0 of the row returned"}}) {
    const Launched run(
        2,
        "moe --backend mpi --chain 5 --hidden 512 --experts 16 --topk 4 --tokens 128 "
        "--warmup 0 --samples 2",
        flipping(fault));
    EXPECT_EQ(run.outcome.status, 1) << run.outcome.err;
    EXPECT_THAT(only(run.cases(), {{"op", "period"}, {"status", "wrong"}}).at("note"),
                HasSubstr(std::string("rank 0, sample 1, pair 2, element ") + place));
    EXPECT_EQ(run.cases({{"status", "ok"}}).size(), 3U);
  }
}

TEST(Moe, BadRoutesAndChainsAreRefusedWithTheirFix) {
  for (const auto& [options, fix] :
       {std::pair{"--route ring", "choose from alltoall, allgather"},
        {"--chain 257", "256"},
        {"--chain 256 --hidden 1M --experts 8 --tokens 8 --backend mpi", "lower --chain"}}) {
    const Launched run(1, std::string("moe ") + options);
    EXPECT_EQ(run.outcome.status, 2);
    EXPECT_THAT(run.outcome.err, HasSubstr(fix));
  }
}

TEST(Moe, FinishedCasesSurviveAKill) {
  const Launched run(2, "moe --backend mpi --model olmoe --tokens 16,17,18 --warmup 0 --samples 2",
                     flipping("Alltoallv 1 100 6 -1"));
  EXPECT_NE(run.outcome.status, 0);
  const Outcome report = run_moebench({"report", run.path()});
  EXPECT_EQ(report.status, 3) << report.err;
  EXPECT_EQ(run.cases({{"status", "ok"}, {"tokens", "16"}}).size(), 3U);
  EXPECT_EQ(run.cases({{"status", "incomplete"}}).size(), 6U);
  EXPECT_EQ(run.rank(1).cases.size(), 9U);
}

TEST(Moe, ATokenCrossesToAnotherNodeOnce) {
  const Launched run(
      4, std::string(small) +
             "--routing uniform --hidden 128 --tokens 512 --ranks-per-node 2 --dtype fp8");
  ASSERT_TRUE(run.passed(6));
  EXPECT_THAT(run.text("summary.md"), HasSubstr("Nodes are virtual"));
  for (const auto& [op, row_bytes] : {std::pair{"dispatch", 132}, {"combine", 256}}) {
    const Row mpi = only(run.table("moe/mpi/traffic_summary.csv"), {{"op", op}});
    const Row shm = only(run.table("moe/shm/traffic_summary.csv"), {{"op", op}});
    EXPECT_NEAR(
        number(mpi, "local_bytes") + number(mpi, "node_bytes") + number(mpi, "network_bytes"),
        512 * 8 * row_bytes, 1e-3);
    EXPECT_LE(number(shm, "network_bytes"), 512 * row_bytes);
    EXPECT_LE(number(shm, "network_bytes"), 0.3 * number(mpi, "network_bytes"));
    EXPECT_NEAR(number(shm, "remote_nodes_GBs") * number(shm, "median_us") * 1e3 /
                    number(shm, "network_bytes"),
                1, 1e-3);
  }
  EXPECT_EQ(run.table("moe/mpi/traffic_matrix.csv"), run.table("moe/shm/traffic_matrix.csv"));
}

TEST(Moe, TheNamesOfItsFilesStayHarmlessText) {
  const Scratch scratch;
  const std::string name = "\x1b[2Jcaf\xe9";
  const Launched run(
      2, std::string(small) + "--tokens 4", {},
      {"--model",
       scratch.write(name + ".json",
                     R"({"hidden_size":64,"num_experts":4,"num_experts_per_tok":2})"),
       "--routing", scratch.write(name + ".csv", "e0,e1,e2,e3\n4,3,2,1\n")});
  ASSERT_TRUE(run.passed(6));
  const std::string command = run.rank(0).setting("command");
  EXPECT_THAT(command, HasSubstr("\\033[2Jcaf\\351.csv'"));
  EXPECT_THAT(run.text("summary.csv"), HasSubstr("[2Jcaf\u00e9"));
  std::string all =
      run.outcome.out + run.outcome.err + run.text("summary.csv") + run.text("summary.md");
  for (const auto& setting : run.rank(0).environment) all += setting.second;
  for (const CaseRecord& one : run.rank(0).cases) all += one.key.describe();
  EXPECT_EQ(all.find_first_of("\x1b\xe9"), std::string::npos);
}

TEST(Moe, MeasuredRoutingKeepsItsSkewAndReplicasLowerIt) {
  SKIP_WITHOUT_DATA();
  const Launched run(8,
                     "moe --backend shm --samples 2 --model olmoe --hidden 16 --tokens 1024 "
                     "--layer 0 --select domain=arxiv --redundant-experts 16",
                     {}, {"--routing", data_path("routing/olmoe-1b-7b_expert_counts.csv")});
  ASSERT_TRUE(run.passed(6));
  const Rows dispatches = where(run.table("moe/shm/traffic_summary.csv"), {{"op", "dispatch"}});
  EXPECT_NEAR(number(only(dispatches, {{"redundant_experts", "0"}}), "expert_skew"), 7.81, 0.05);
  EXPECT_NEAR(number(only(dispatches, {{"redundant_experts", "0"}}), "rank_skew"), 1.85, 0.03);
  EXPECT_LT(number(only(dispatches, {{"redundant_experts", "16"}}), "rank_skew"), 1.05);
  EXPECT_THAT(run.outcome.out, HasSubstr("rank skew before"));
}

}  // namespace
}  // namespace moebench::test
