#include <algorithm>
#include <cmath>

#include "base/strings.hpp"
#include "report/sections.hpp"
#include "report/trace.hpp"

namespace moebench {
namespace {

/// The ops of one layer on one back end. One that is missing has only NaN figures.
struct LayerCases {
  explicit LayerCases(const Cases& cases)
      : any(*cases[0]),
        forward(op_of(cases, "forward")),
        backward(op_of(cases, "backward")),
        experts(op_of(cases, "experts")),
        exchange(op_of(cases, "exchange")) {}

  static const Case& op_of(const Cases& cases, const char* op) {
    return case_on(with_op(cases, op), cases[0]->key.backend);
  }

  double tokens_a_second() const { return 1e6 * any.fact(keys::all_tokens) / forward.median_us(); }

  /// The time in which even the busiest rank computes nothing. Where moving rows also slows the
  /// products, the pass exceeds `experts` by more than that.
  double exposed_us() const {
    std::vector<double> idle = forward.find(keys::time_us).values;
    for (const char* key : {keys::experts_us, keys::shared_experts_us}) {
      const std::vector<double>& busy = forward.find(key).values;
      for (std::size_t i = 0; i < std::min(busy.size(), idle.size()); ++i) idle[i] -= busy[i];
    }
    const double least = std::max(Distribution(idle).median(), 0.0);
    return std::max(forward.median_us() - experts.median_us(), least);
  }
  double exposed_percent() const { return 100 * exposed_us() / forward.median_us(); }
  double hidden_percent() const {
    const bool overlaps =
        any.number(keys::micro_batches) > 1 || any.number(keys::shared_experts) > 0;
    // A shorter exchange is lost in the spread of the computing.
    constexpr double least_share = 0.05;
    if (!overlaps || exchange.median_us() < least_share * forward.median_us()) return no_value;
    return std::max(100 * (1 - exposed_us() / exchange.median_us()), 0.0);
  }

  /// How much longer the slowest rank computes than the mean one.
  double skew_us() const { return excess(keys::time_us) * experts.median_us(); }
  /// How many more operations the busiest rank has than the mean one.
  double load_ratio() const { return 1 / (1 - excess(keys::flops)); }
  double excess(const char* key) const {
    return std::max(1 - experts.mean_per_rank(key) / experts.values(key).mean(), 0.0);
  }

  double experts_gflops() const { return experts.rate_gbs(experts.values(keys::flops).median()); }
  double dense_gflops() const {
    return experts.fact(keys::dense_flops) / experts.values(keys::dense_us).median() / 1e3;
  }
  double dense_percent() const { return 100 * experts_gflops() / dense_gflops(); }

  const Case& any;
  const Case& forward;
  const Case& backward;
  const Case& experts;
  const Case& exchange;
};

/// What the rows of a table have in common.
std::string layer_label(const Case& one) {
  const CaseKey& key = one.key;
  const auto more = [&](const char* axis, const char* noun) {
    return one.number(axis) > 0 ? fmt::format(" + {} {}", key.axis(axis), noun) : "";
  };
  return fmt::format("hidden {}, intermediate {}, top-{} of {}{}{}, {}", key.axis(keys::hidden),
                     key.axis(keys::intermediate), key.axis(keys::topk), key.axis(keys::experts),
                     more(keys::redundant_experts, "spare"), more(keys::shared_experts, "shared"),
                     key.axis(keys::routing));
}

std::string layer_sweep_of(const Case& one) {
  const std::int64_t batches = one.number(keys::micro_batches);
  return fmt::format("{} forward, {}{}", one.key.backend, one.key.dtype,
                     batches > 1 ? fmt::format(", {} micro-batches", batches) : "");
}

std::string without_op(const Case& one) {
  CaseKey key = one.key;
  key.op.clear();
  key.size_bytes = 0;
  return key.describe();
}

Table layer_summary(std::span<const LayerCases> layers, std::span<const std::string> traces) {
  const std::vector axes{keys::tokens,       keys::hidden,         keys::intermediate,
                         keys::experts,      keys::shared_experts, keys::redundant_experts,
                         keys::topk,         keys::routing,        keys::route,
                         keys::micro_batches};
  Table table = csv_table(
      join(std::vector<std::string>(axes.begin(), axes.end()), ",") +
      ",dtype,forward_us,backward_us,experts_us,exchange_us,tokens_per_s,exposed_percent,"
      "hidden_percent,skew_us,load_ratio,experts_GFLOPs,dense_GFLOPs,dense_percent,trace");
  for (auto trace = traces.begin(); const LayerCases& layer : layers) {
    auto row = mapped(axes, [&](const char* axis) { return Cell(layer.any.key.axis(axis)); });
    row.emplace_back(layer.any.key.dtype);
    for (const double value :
         {layer.forward.median_us(), layer.backward.median_us(), layer.experts.median_us(),
          layer.exchange.median_us(), layer.tokens_a_second(), layer.exposed_percent(),
          layer.hidden_percent(), layer.skew_us(), layer.load_ratio(), layer.experts_gflops(),
          layer.dense_gflops(), layer.dense_percent()}) {
      row.push_back(csv_number(value));
    }
    row.emplace_back(*trace++);
    table.add(std::move(row));
  }
  return table;
}

std::vector<LayerCases> layers_of(const Cases& cases) {
  return mapped(group_by(cases, without_op),
                [](const auto& group) { return LayerCases(group.second); });
}

void add_layer_files(const Run& run, const Cases& cases, Document& document) {
  for (const auto& [backend, own] : by_backend(cases)) {
    const std::vector<LayerCases> layers = layers_of(own);
    std::vector<std::string> traces;
    for (const LayerCases& layer : layers) {
      const std::string name = fmt::format("trace_{}.json", traces.size() + 1);
      const std::string title =
          fmt::format("{} tokens, {}, {} on {}", layer.any.key.axis(keys::tokens),
                      layer.any.key.dtype, layer_label(layer.any), backend);
      const std::string trace = chrome_trace(run, {&layer.forward, &layer.backward}, title);
      document.raw_file(Document::path_of("layer", backend, name), trace);
      traces.push_back(name);
    }
    document.file("layer", backend, "layer_summary.csv", layer_summary(layers, traces));
  }
}

void add_layer_tables(const Cases& cases, Document& document) {
  const auto table_with = [](std::vector<std::string> columns) {
    columns.insert(columns.begin(), {"tokens", "type", "route", "batches", "backend"});
    return Table(std::move(columns));
  };
  Table times = table_with({"forward", "tokens/s", "backward", "experts", "exchange"});
  Table losses = table_with(
      {"exposed %", "hidden %", "skew costs", "busiest load", "GFLOP/s", "dense", "of dense %"});
  for (const LayerCases& layer : layers_of(cases)) {
    const Case& one = layer.any;
    const auto add = [&](Table& table, std::vector<Cell> cells) {
      cells.insert(cells.begin(),
                   {one.number(keys::tokens), one.key.dtype, one.key.axis(keys::route),
                    one.number(keys::micro_batches), one.key.backend});
      table.add(std::move(cells));
    };
    add(times, {time_cell(layer.forward.median_us()), fixed(layer.tokens_a_second(), 0),
                time_cell(layer.backward.median_us()), time_cell(layer.experts.median_us()),
                time_cell(layer.exchange.median_us())});
    add(losses, {fixed(layer.exposed_percent(), 1), fixed(layer.hidden_percent(), 0),
                 time_cell(layer.skew_us()), ratio_cell(layer.load_ratio()),
                 rate_cell(layer.experts_gflops()), rate_cell(layer.dense_gflops()),
                 fixed(layer.dense_percent(), 0)});
  }
  document.table(times.without_empty_columns());
  document.table(losses.without_empty_columns());
}

}  // namespace

void report_layer(const Run& run, const Cases& cases, Document& document) {
  for (const auto& [label, own] : group_by(cases, layer_label)) {
    document.heading(2, "MoE layer: " + label);
    add_layer_tables(own, document);
    report_moe_routes(with_op(own, "forward"), layer_sweep_of, document);
  }
  document.paragraph(
      "Tokens/s are those of all ranks through this one layer. Exposed is the share of forward in "
      "which communication holds the layer up, and hidden the share of exchange that computing "
      "covers; no extra thread moves data. Skew costs what the slowest rank computes longer than "
      "the "
      "mean one. GFLOP/s are the busiest rank's, beside the same library's square product of as "
      "many "
      "operations.");
  document.paragraph(
      "Each rank's timeline is in layer/BACKEND/trace_N.json, which Perfetto opens, and "
      "moebench-plot draws it.");
  add_layer_files(run, cases, document);
}

}  // namespace moebench
