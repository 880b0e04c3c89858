// The program against the rows that its terms were fitted to. This keeps its formulas equal to the
// fitter's; the fitter itself tells the errors on unseen rows.
#include <fmt/core.h>

#include <cmath>

#include "base/coll_op.hpp"
#include "planned.hpp"
#include "predict/times.hpp"
#include "support/csv.hpp"

namespace moebench::test {
namespace {

class Misses {
 public:
  void add(const Estimate& predicted, double measured) {
    percents_.push_back(100 * std::abs(predicted.us / measured - 1));
    inside_ += predicted.low <= measured && measured <= predicted.high ? 1 : 0;
  }
  void add(const Json& planned, const std::string& part, double measured) {
    const std::string key = part + "_predicted_us";
    add({planned[key], planned[key + "_low"], planned[key + "_high"]}, measured);
  }
  void expect_below(double median, double high) const {
    ASSERT_GE(percents_.size(), 20);
    EXPECT_LT(Distribution(percents_).median(), median);
    EXPECT_LT(Distribution(percents_).percentile(90), high);
    EXPECT_GT(inside_ / static_cast<double>(percents_.size()), 0.75);
  }

 private:
  std::vector<double> percents_;
  double inside_ = 0;
};

Rows measured(const char* name, const Row& wanted) {
  return where(read_csv(data_path(fmt::format("measured/{}.csv", name))), wanted);
}

/// The plan of each row, which differ only in their tokens.
Json plan_like(const Rows& rows, const std::string& options) {
  const Row& row = rows.at(0);
  std::string command =
      fmt::format("--system {} --ranks {} --hidden {} --experts {} --topk {} --routing uniform {}",
                  row.at("system"), row.at("ranks"), row.at("hidden"), row.at("experts"),
                  row.at("topk"), options);
  for (const Row& each : rows) command += " --tokens " + each.at("tokens_per_rank");
  return plan(split(command, ' '));
}

TEST(Accuracy, LowLatencyKernels) {
  SKIP_WITHOUT_DATA();
  for (const Row& wanted :
       std::vector<Row>{{{"system", "h100_sxm"}, {"nodes", "2"}, {"experts", "256"}},
                        {{"system", "h200_sxm"}, {"hidden", "6144"}, {"experts", "8"}},
                        {{"system", "gb200"}, {"hidden", "7168"}, {"experts", "256"}}}) {
    const Rows rows = measured("deepep_low_latency", wanted);
    const Json list = plan_like(rows, "--dtype fp8 --library deepep-ll");
    Misses misses;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      for (const std::string leg : {"dispatch", "combine"})
        misses.add(list[i], leg, number(rows[i], leg + "_us"));
    }
    misses.expect_below(7, 15);
  }
}

TEST(Accuracy, NormalKernels) {
  SKIP_WITHOUT_DATA();
  for (const char* ranks : {"8", "16"}) {
    Rows rows = measured("deepep_normal", {{"system", "h100_sxm"},
                                           {"ranks", ranks},
                                           {"sms", "20"},
                                           {"series", ranks[0] == '8' ? "new" : "old"},
                                           {"hidden", "7168"},
                                           {"experts", "256"}});
    std::erase_if(rows, [](const Row& row) { return number(row, "tokens_per_rank") > 4096; });
    const Json list = plan_like(rows, "--dtype fp8 --library deepep-normal");
    Misses misses;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      for (const std::string leg : {"dispatch", "combine"})
        misses.add(list[i], leg,
                   number(rows[i], leg + "_us") + number(rows[i], leg + "_notify_us"));
    }
    misses.expect_below(10, 25);
  }
}

TEST(Accuracy, Experts) {
  SKIP_WITHOUT_DATA();
  Misses misses;
  for (const Row& row : measured("expert_compute", {{"routing", "uniform"}})) {
    const auto count = [&](const char* column) { return std::stoul(row.at(column)); };
    const std::size_t tokens = count("tokens_per_rank");
    if ((row.at("phase") == "decode") != (tokens < least_prefill_tokens)) continue;
    const ExpertWork work{std::min(256 / count("ranks"), 8 * tokens), 8 * tokens};
    misses.add(
        predict_experts(*find_system(row.at("system")), {{7168, 256, 8}, tokens, count("ranks")},
                        {.intermediate = 2048, .format = WeightFormat::fp8}, {{work}}),
        number(row, "time_us"));
  }
  misses.expect_below(5, 15);
}

TEST(Accuracy, Collectives) {
  SKIP_WITHOUT_DATA();
  Misses misses;
  for (const Row& row : measured("nccl_collectives", {{"library", "nccl"}})) {
    const CollectiveCall call{parse_name(coll_op_names, row.at("op"), "op"),
                              std::stoul(row.at("ranks")), 1, number(row, "size_bytes")};
    misses.add(predict_collective(*find_system(row.at("system")), call), number(row, "time_us"));
  }
  misses.expect_below(6, 16);
}

}  // namespace
}  // namespace moebench::test
