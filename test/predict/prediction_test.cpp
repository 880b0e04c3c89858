#include <fmt/core.h>

#include "planned.hpp"
#include "support/runs.hpp"

namespace moebench::test {
namespace {

Json plan_of(const std::string& options) { return plan(split(options, ' ')); }

/// On one line, since paragraphs are broken to fit a terminal.
std::string text_of(const std::string& options) {
  const Outcome outcome = run_moebench(split("plan " + options, ' '));
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return one_line(outcome.out);
}

constexpr const char* decode = "--system h100-sxm --dtype fp8 --routing uniform --tokens 128 ";

TEST(Prediction, DeepSeekDoesNotFitOnEightH100s) {
  const Json list = plan_of(decode + std::string("--ranks 8,16,64"));
  ASSERT_EQ(list.size(), 3);
  EXPECT_EQ(list[0]["weight_bytes"], 32LL * 58 * 3 * 7168 * 2048);
  EXPECT_EQ(list[0]["fits"], false);
  EXPECT_EQ(list[0]["recommended"], false);
  EXPECT_EQ(list[1]["recommended"], true);
  EXPECT_EQ(list[2]["fits"], true);
  EXPECT_EQ(list[2]["recommended"], false);
  for (const Json& one : list) {
    double sum = 0;
    for (const std::string part : {"dispatch", "experts", "combine"}) {
      const double us = one[part + "_predicted_us"];
      EXPECT_LT(one[part + "_predicted_us_low"], us);
      EXPECT_GT(one[part + "_predicted_us_high"], us);
      sum += us;
    }
    EXPECT_NEAR(one["layer_predicted_us"], sum, 0.01);
    EXPECT_NEAR(one["tokens_per_second_per_gpu"], 128e6 / 58 / sum, 0.1);
    EXPECT_GT(one["dispatch_predicted_us"], one["dispatch_floor_us"]);
    EXPECT_EQ(one["library"], "deepep-ll");
    EXPECT_EQ(one["extrapolates"], false);
  }
  EXPECT_THAT(text_of(decode + std::string("--ranks 8,16")),
              AllOf(HasSubstr("Recommendation for 128 tokens a rank: 16 ranks"),
                    HasSubstr("81.7 GB do not fit"), HasSubstr("attention and its cache")));
}

TEST(Prediction, TheReserveAndTheWeightsFormatDecideWhatFits) {
  const auto on_eight = [](const char* options) {
    return plan_of(decode + std::string("--ranks 8 ") + options)[0];
  };
  EXPECT_EQ(on_eight("--reserve 0")["fits"], true);
  EXPECT_EQ(on_eight("--reserve 4GB")["fits"], true);
  EXPECT_EQ(on_eight("--reserve 4GiB")["fits"], false);
  EXPECT_EQ(on_eight("--weight-dtype nvfp4")["weight_bytes"], 18LL * 58 * 3 * 7168 * 2048);
  EXPECT_EQ(on_eight("--moe-layers 1 --intermediate 16")["weight_bytes"], 32 * 3 * 7168 * 16);
  EXPECT_THAT(text_of(decode + std::string("--ranks 8 --weight-dtype bf16")),
              AllOf(HasSubstr("none of these fits"), HasSubstr("Try 20 ranks or more")));
}

TEST(Prediction, AShapeWithoutAWidthHasTrafficAndNoAdvice) {
  const std::string shape = decode + std::string("--ranks 8 --hidden 4096 --experts 64 --topk 4");
  const Json one = plan_of(shape)[0];
  EXPECT_GT(one["dispatch_predicted_us"], 10);
  for (const char* key : {"layer_predicted_us", "weight_bytes", "fits"})
    EXPECT_TRUE(one.at(key).is_null()) << key;
  EXPECT_THAT(text_of(shape),
              HasSubstr("Recommendation: none, since that needs an expert's width"));
}

TEST(Prediction, TheBestLibraryFollowsTheBatchAndTheSystem) {
  const Json list = plan_of("--system h100-sxm --ranks 16 --tokens 8,4096 --routing uniform");
  EXPECT_EQ(list[0]["library"], "deepep-ll");
  EXPECT_EQ(list[1]["library"], "deepep-normal");
  const Json rack =
      plan_of("--system gb200 --ranks 16,144 --tokens 1 --dtype nvfp4 --routing uniform");
  EXPECT_EQ(rack[0]["library"], "nvl72");
  EXPECT_NEAR(rack[0]["dispatch_predicted_us"], 19, 2);
  EXPECT_EQ(rack[1]["nodes"], 2);
  EXPECT_THAT(rack[1]["extrapolation"].dump(), HasSubstr("measured on h100-sxm"));
}

TEST(Prediction, TheSlowestRankSetsTheTime) {
  const std::string prefill =
      "--system h100-sxm --ranks 8 --tokens 4096 --library deepep-ll --routing ";
  const Json even = plan_of(prefill + "uniform")[0];
  const Json skewed = plan_of(prefill + "skew:2")[0];
  for (const char* key : {"dispatch_predicted_us", "experts_predicted_us"})
    EXPECT_NEAR(number(skewed, {key}) / number(even, {key}), 1.9, 0.15) << key;
}

TEST(Prediction, SaysWhySpareExpertsCostTime) {
  EXPECT_THAT(text_of("--system h100-sxm --ranks 64 --tokens 512 --redundant-experts 32 --library "
                      "deepep-normal"),
              AllOf(HasSubstr("32 spare experts raise the time"),
                    HasSubstr("more rows cross the network"), HasSubstr("try 64 spare")));
}

TEST(Prediction, AllLayersAreTheMeanOfEach) {
  const Scratch scratch;
  const std::string options =
      "--system h100-sxm --hidden 4096 --experts 4 --topk 1 --intermediate 1024 --ranks 2 "
      "--tokens 65536 --library deepep-ll --routing " +
      scratch.write("counts.csv", "e0,e1,e2,e3\n1,1,1,1\n9,9,1,1\n") + " --layer ";
  const Json all = plan_of(options + "all");
  ASSERT_EQ(all.size(), 1);
  EXPECT_EQ(all[0]["routing"], "counts.csv layer=all");
  for (const char* key : {"rank_skew", "dispatch_floor_us", "layer_predicted_us"}) {
    const double even = plan_of(options + "0")[0][key];
    const double hot = plan_of(options + "1")[0][key];
    EXPECT_GT(hot, 1.05 * even) << key;
    EXPECT_NEAR(all[0][key], (even + hot) / 2, 0.01 * hot) << key;
  }
}

TEST(Prediction, AFileOrOptionsChangeTheSystem) {
  const Scratch scratch;
  const std::string call = "--op alltoall --sizes 8G --ranks 32 --system ";
  const std::string file =
      scratch.write("ours.json", R"({"base": "h100-sxm", "network_GBps": 25})");
  const auto time = [&](const std::string& system) -> double {
    return plan_of(call + system)[0]["predicted_us"];
  };
  EXPECT_NEAR(time(file) / time("h100-sxm"), 2, 0.05);
  EXPECT_EQ(time(file), time("h100-sxm --inter-node 200Gb/s"));
  EXPECT_EQ(time(file + " --inter-node 400Gb/s"), time("h100-sxm"));
  EXPECT_EQ(plan_of(call + file)[0]["system"], "ours");
  EXPECT_EQ(plan_of(call + "gb200")[0]["nodes"], 1);
  EXPECT_EQ(plan_of(call + "gb200 --ranks-per-node 4")[0]["nodes"], 8);
}

TEST(Prediction, CollectivesHaveAnObjectForEachCallAndAreStored) {
  const Scratch scratch;
  const Json list =
      plan_of("--op allreduce,broadcast --sizes 1K:8G --ranks 4,16 --system h100-sxm --out " +
              scratch.path("plan"));
  ASSERT_EQ(list.size(), 2 * 2 * 24);
  EXPECT_EQ(list[23]["size_bytes"], 8LL << 30);
  EXPECT_EQ(list[23]["extrapolates"], false);
  EXPECT_EQ(list.back()["op"], "broadcast");
  EXPECT_EQ(list.back()["extrapolates"], true);
  for (std::size_t i = 1; i < 24; ++i)
    EXPECT_GT(list[i]["predicted_us"], list[i - 1]["predicted_us"]);
  EXPECT_EQ(Json::parse(scratch.read("plan/plan.json")), list);
  EXPECT_THAT(scratch.read("plan/plan.txt"), HasSubstr("allreduce on NCCL"));
}

TEST(Prediction, TwoNodesPredictThirtyTwo) {
  // 20 us, and 10 GB/s for the half of an all-to-all that leaves a node.
  MadeRun run(4, 2);
  for (int rank = 0; rank < 4; ++rank) {
    for (const std::uint64_t size : {1'000, 1'000'000, 100'000'000}) {
      run.add(rank, {"coll", "alltoall", "mpi", 0, 2, "fp32", size}, 4,
              {20 + static_cast<double>(size) / 2 / 10e3})
          .order = static_cast<std::int64_t>(size);
    }
  }
  run.store();
  const Json list =
      plan_of("--op alltoall --sizes 10000000 --ranks 4,64 --system " + run.scratch.path("run"));
  EXPECT_NEAR(list[0]["predicted_us"], 520, 0.01);
  EXPECT_EQ(list[0]["extrapolates"], false);
  EXPECT_EQ(list[1]["nodes"], 32);
  EXPECT_NEAR(list[1]["predicted_us"], 3 * 20 + 1000.0 * 31 / 32, 0.01);
  EXPECT_EQ(list[1]["extrapolates"], true);
}

TEST(Prediction, ARunOfMoeGivesItsOwnTimesBack) {
  const Scratch scratch;
  const std::string shape = "--hidden 256 --experts 8 --topk 4 --tokens 256 ";
  ASSERT_EQ(launch_moebench(
                2, split("moe " + shape + "--samples 8 --backend mpi,shm --system b200-sxm --out " +
                             scratch.path("run"),
                         ' '))
                .status,
            0);
  const Rows rows = read_csv(scratch.path("run/summary.csv"));
  for (const std::string backend : {"mpi", "shm"}) {
    const Json one = plan_of(fmt::format("{}--ranks 2 --intermediate 64 --library {} --system {}",
                                         shape, backend, scratch.path("run")))[0];
    EXPECT_GT(one["experts_predicted_us"], 0);
    for (const std::string op : {"dispatch", "combine"}) {
      const Row row = only(rows, {{"backend", backend}, {"op", op}});
      EXPECT_NEAR(one[op + "_predicted_us"].get<double>() / number(row, "median_us"), 1, 0.1);
      EXPECT_EQ(row.at("expected_us"), "");
    }
  }
  EXPECT_THAT(scratch.read("run/summary.md"), HasSubstr("not judged against b200-sxm"));
}

TEST(Prediction, BadInputNamesItsCauseAndFix) {
  const Scratch scratch;
  int files = 0;
  const auto file = [&](const char* text) {
    return "--system " + scratch.write(fmt::format("{}.json", ++files), text);
  };
  const std::vector<std::pair<std::string, std::string>> causes{
      {"--system h100", "choose from a100-sxm, h100-sxm"},
      {"--library nvl72", "add --system"},
      {"--op allreduce", "add --system"},
      {"--reserve 10%", "add --system"},
      {"--system h100-sxm --library nvl72", "choose from deepep-ll, deepep-normal, best"},
      {"--system gb200 --library nvl72 --ranks 144 --tokens 1", "domain of 72"},
      {"--system gb200 --reserve 20", "write it as 30GB"},
      {"--system gb200 --reserve 100%", "write it as 30GB"},
      {"--system gb200 --library nvl72 --route allgather", "--library has no effect"},
      {"--system gb200 --hidden 8 --experts 8 --topk 1 --weight-dtype fp8", "add --intermediate"},
      {"--system gb200 --hidden 8 --experts 8 --topk 1 --intermediate 8 --reserve 1GB",
       "add --moe-layers"},
      {"--system gb200 --sizes 8", "add --op"},
      {"--system gb200 --op allreduce --tokens 8", "--tokens is for an MoE layer"},
      {"--system gb200 --op barrier", "choose from allreduce"},
      {"--system " + scratch.path(), "is not a run"},
      {file("{}"), R"("base": "h100-sxm")"},
      {file("{\"base\": \"gb200\",\n\"network\": 5}"), "line 2: 'network' is not known"},
      {file(R"({"base": "gb200", "memory_bytes": 80})"), "memory_bytes is 80"},
      {file(R"({"base": "gb200", "gpus_per_node": 2.5})"), "not a whole number"}};
  for (const auto& [options, cause] : causes) {
    const Outcome outcome = run_moebench(split("plan " + options, ' '));
    EXPECT_EQ(outcome.status, 2) << options;
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

}  // namespace
}  // namespace moebench::test
