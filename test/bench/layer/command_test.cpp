#include <regex>

#include "support/launched.hpp"
#include "support/runs.hpp"

namespace moebench::test {
namespace {

constexpr const char* small_layer =
    "layer --backend mpi,shm --samples 2 --warmup 1 --hidden 200 --experts 7 --topk 3 "
    "--intermediate 37 ";

struct LayerCommand : testing::Test {
  void SetUp() override {
    if (!HAVE_ONEDNN) GTEST_SKIP() << "this build has no oneDNN";
  }
};

TEST_F(LayerCommand, HasEveryOpForEachFormatAndRoute) {
  const Launched run(2, std::string(small_layer) +
                            "--tokens 11 --micro-batches 3 --backward --shared-experts 2 "
                            "--dtype bf16,fp8,mxfp8,mxfp4,nvfp4 --route alltoall,allgather");
  ASSERT_TRUE(run.passed(80));
  for (const char* op : {"forward", "backward", "experts", "exchange"}) {
    const Row wanted{{"benchmark", "layer"}, {"op", op},
                     {"dtype", "nvfp4"},     {"route", "allgather"},
                     {"micro_batches", "3"}, {"intermediate", "37"}};
    EXPECT_EQ(run.cases(wanted).size(), 2U) << op;
  }
  EXPECT_THAT(run.outcome.out, AllOf(HasSubstr("top-3 of 7 + 2 shared"), HasSubstr("multiplies in"),
                                     HasSubstr("shm forward, mxfp4, 3 micro-batches: ")));
  const Row row =
      only(run.table("layer/shm/layer_summary.csv"), {{"dtype", "fp8"}, {"route", "alltoall"}});
  EXPECT_NEAR(number(row, "tokens_per_s") * number(row, "forward_us") / 1e6, 22, 1e-3);
  EXPECT_THAT(run.text("layer/shm/" + row.at("trace")),
              AllOf(HasSubstr("rank 1 on"), HasSubstr("forward: experts 2"),
                    HasSubstr("backward: combine under way"), HasSubstr("fp8")));
}

TEST_F(LayerCommand, TakesUnevenRanksOnSeveralNodes) {
  EXPECT_TRUE(Launched(3, std::string(small_layer) +
                              "--tokens 5 --micro-batches 1,4 --backward --dtype fp16,fp32 "
                              "--ranks-per-node 2 --empty-ranks 1 --uneven-tokens 60 --dropped 20 "
                              "--routing skew:1.5 --shared-experts 1 --cache warm")
                  .passed(32));
}

TEST_F(LayerCommand, TakesTheModelsWidthAndSeveralThreads) {
  const Launched run(1,
                     "layer --model kimi-k2 --hidden 64 --experts 2 --topk 1 --tokens 9 "
                     "--samples 2 --backend shm --threads 2 --bind none --backward");
  ASSERT_TRUE(run.passed(4));
  EXPECT_EQ(run.cases({{"intermediate", "2048"}, {"shared_experts", "1"}}).size(), 4U);
}

TEST_F(LayerCommand, ALayerTooLargeIsRefusedWithSizesThatFit) {
  const std::string large = "layer --experts 65536 --tokens 8 --backend shm";
  const Launched run(1, large);
  EXPECT_EQ(run.outcome.status, 2);
  std::smatch sizes;
  ASSERT_TRUE(std::regex_search(
      run.outcome.err, sizes, std::regex("lower --experts to (\\d+), or --intermediate to \\d+,")))
      << run.outcome.err;
  // It is the largest of the halvings.
  EXPECT_THAT(Launched(1, fmt::format("layer --experts {} --tokens 8 --backend shm",
                                      4 * std::stoi(sizes.str(1))))
                  .outcome.err,
              HasSubstr("lower --experts to"));
}

TEST_F(LayerCommand, BadOptionsNameTheirFix) {
  for (const auto& [options, fix] :
       {std::pair("--hidden 8 --experts 2 --topk 1", "add --intermediate"),
        {"--tokens 3 --micro-batches 4", "lower --micro-batches"},
        {"--dtype int32", "choose a floating-point type"},
        {"--shared-experts 33", "at most 65536 wide"}}) {
    const Launched run(1, std::string("layer ") + options);
    EXPECT_EQ(run.outcome.status, 2);
    EXPECT_THAT(run.outcome.err, HasSubstr(fix));
  }
}

TEST(LayerReport, DerivesEachFigureFromTheOps) {
  MadeRun run(2);
  for (const int rank : {0, 1}) {
    const auto add = [&](const char* op, double time) -> CaseRecord& {
      const CaseKey key{
          .benchmark = "layer", .op = op, .backend = "shm", .axes = {{keys::micro_batches, "2"}}};
      CaseRecord& record = run.add(rank, key, 2, {time});
      record.facts[keys::all_tokens] = 50;
      return record;
    };
    CaseRecord& forward = add("forward", 1000);
    forward.series[keys::experts_us].values = {850};
    forward.series["timeline.experts_us"] = {Fold::each, {100, 500, 500, 950}};
    CaseRecord& experts = add("experts", rank == 0 ? 400 : 800);
    experts.series[keys::flops].values = {rank == 0 ? 2e7 : 6e7};
    experts.series[keys::dense_us].values = {400};
    experts.facts[keys::dense_flops] = 4e7;
    add("exchange", 500);
  }
  run.report();
  const Row row = only(run.table("layer/shm/layer_summary.csv"), {});
  for (const auto& [column, value] : {std::pair("tokens_per_s", 50000.),
                                      {"exposed_percent", 20},
                                      {"hidden_percent", 60},
                                      {"skew_us", 200},
                                      {"load_ratio", 1.5},
                                      {"experts_GFLOPs", 75},
                                      {"dense_percent", 75}}) {
    EXPECT_NEAR(number(row, column), value, 1e-6) << column;
  }
  EXPECT_THAT(run.text("layer/shm/trace_1.json"),
              HasSubstr(R"("forward: experts 1","pid":2,"tid":200,"ts":500.000,"dur":450.000)"));
}

}  // namespace
}  // namespace moebench::test
