#include "predict/plan_report.hpp"

#include <algorithm>
#include <set>

#include "base/strings.hpp"
#include "base/units.hpp"
#include "text/json.hpp"
#include "text/table.hpp"

namespace moebench {
namespace {

class JsonObject {
 public:
  void text(std::string_view key, std::string_view value) { add(key, quote_json(value)); }
  void count(std::string_view key, std::size_t value) { add(key, std::to_string(value)); }
  void bytes(std::string_view key, double value) { add(key, fixed(value, 0, "null").text); }
  void real(std::string_view key, double value) { add(key, fixed(value, 4, "null").text); }
  void object(std::string_view key, const JsonObject& inner) {
    add(key, "{" + inner.joined(", ") + "}");
  }
  std::string joined(std::string_view separator) const { return join(members_, separator); }

 private:
  void add(std::string_view key, std::string_view value) {
    members_.push_back(fmt::format("{}: {}", quote_json(key), value));
  }

  std::vector<std::string> members_;
};

JsonObject link_bytes(const PlannedRows& rows, std::size_t row_bytes) {
  const auto size = static_cast<double>(row_bytes);
  JsonObject json;
  json.bytes("local", rows.local * size);
  json.bytes("intra_node", rows.intra_node * size);
  json.bytes("inter_node", rows.inter_node * size);
  json.bytes("peak_intra_node", rows.peak_intra_node * size);
  json.bytes("peak_inter_node", rows.peak_inter_node * size);
  return json;
}

std::string as_json(const PlanEntry& item, const LinkRates& rates) {
  const Workload& workload = item.workload;
  const Plan& plan = item.plan;
  JsonObject json;
  json.count("ranks", item.ranks);
  json.count("nodes", item.nodes);
  json.text("model", workload.model);
  json.count("tokens", workload.tokens);
  json.count("hidden", workload.shape.hidden);
  json.count("experts", workload.model_experts);
  json.count("topk", workload.shape.topk);
  json.text("dtype", name_of(workload.shape.dtype));
  json.text("routing", workload.routing);
  json.count("redundant_experts", workload.redundant_experts);
  json.count("experts_per_rank", ceil_div(workload.shape.experts, item.ranks));
  json.real("expert_skew", plan.expert_skew);
  json.real("rank_skew", plan.rank_skew);
  json.count("busiest_rank", plan.busiest_rank);
  json.count("memory_bytes", plan.memory_bytes);
  const auto add_leg = [&](const std::string& leg, std::size_t row_bytes,
                           const std::vector<ConventionBytes>& conventions) {
    json.real(leg + "_floor_us", plan.deduplicated.floor_us(row_bytes, rates));
    json.real(leg + "_floor_no_dedup_us", plan.direct.floor_us(row_bytes, rates));
    json.object(leg + "_bytes", link_bytes(plan.deduplicated, row_bytes));
    json.object(leg + "_bytes_no_dedup", link_bytes(plan.direct, row_bytes));
    JsonObject by_convention;
    for (const auto& [key, bytes] : conventions) by_convention.bytes(key, bytes);
    json.object(leg + "_bytes_by_convention", by_convention);
  };
  add_leg("dispatch", workload.shape.dispatch_row_bytes(), plan.dispatch_conventions);
  add_leg("combine", workload.shape.value_row_bytes(), plan.combine_conventions);
  return "  {\n    " + json.joined(",\n    ") + "\n  }";
}

std::string heading(const Workload& workload) {
  return fmt::format("{}: {} a rank, hidden {}, top-{} of {}, {}", excerpt(workload.model),
                     counted(workload.tokens, "token"), workload.shape.hidden, workload.shape.topk,
                     counted(workload.model_experts, "expert"), name_of(workload.shape.dtype));
}

std::vector<Cell> table_row(const PlanEntry& item, const LinkRates& rates) {
  const MoeShape& shape = item.workload.shape;
  const PlannedRows& rows = item.plan.deduplicated;
  const std::size_t dispatch = shape.dispatch_row_bytes();
  const std::size_t combine = shape.value_row_bytes();
  const auto megabytes = [&](double count) {
    return fixed(count * static_cast<double>(dispatch) / 1e6, 1);
  };
  const std::size_t spare = item.workload.redundant_experts;
  const std::size_t held = ceil_div(shape.experts, item.ranks);
  const double share = static_cast<double>(held) / static_cast<double>(item.workload.model_experts);
  return {item.ranks,
          item.nodes,
          figure(fmt::format("{}{}", item.workload.model_experts,
                             spare > 0 ? fmt::format("+{}", spare) : "")),
          figure(fmt::format("{} ({:.1f}%)", held, 100 * share)),
          figure(fmt::format("{:.2f} / {:.2f}", item.plan.expert_skew, item.plan.rank_skew)),
          megabytes(rows.peak_intra_node),
          megabytes(rows.peak_inter_node),
          fixed(rows.floor_us(dispatch, rates), 1),
          fixed(rows.floor_us(combine, rates), 1),
          item.ranks == 1             ? "-"
          : rows.network_bound(rates) ? "network"
                                      : "node",
          figure(fmt::format("{:.1f} / {:.1f}", item.plan.direct.floor_us(dispatch, rates),
                             item.plan.direct.floor_us(combine, rates))),
          figure(format_bytes(item.plan.memory_bytes))};
}

/// The rows of every case with this workload's heading.
std::string table_of(const Workload& workload, std::span<const PlanEntry> cases,
                     const LinkRates& rates) {
  const std::string title = heading(workload);
  // The worst layer can be another one at each rank count.
  const bool one_routing = std::ranges::all_of(cases, [&](const auto& item) {
    return item.workload.routing == workload.routing || heading(item.workload) != title;
  });
  Table table({"ranks", "nodes", "experts", "on a rank", "skew", "node MB", "net MB", "dispatch us",
               "combine us", "bound", "no dedup us", "memory", "routing"});
  for (const auto& item : cases) {
    if (heading(item.workload) != title) continue;
    std::vector<Cell> row = table_row(item, rates);
    row.emplace_back(one_routing ? "" : item.workload.routing);
    table.add(std::move(row));
  }
  return fmt::format("\n{}{}\n{}", title, one_routing ? ", routing " + workload.routing : "",
                     table.without_empty_columns().plain());
}

}  // namespace

std::string plan_json(std::span<const PlanEntry> cases, const LinkRates& rates) {
  std::vector<std::string> objects(cases.size());
  std::transform(cases.begin(), cases.end(), objects.begin(),
                 [&](const PlanEntry& item) { return as_json(item, rates); });
  return "[\n" + join(objects, ",\n") + "\n]\n";
}

std::string plan_tables(std::span<const PlanEntry> cases, const LinkRates& rates,
                        std::size_t ranks_per_node) {
  std::string text =
      fmt::format("{} a node; each has {:g} GB/s inside the node and {:g} GB/s to the network\n",
                  counted(ranks_per_node, "rank"), rates.intra_node / 1e9, rates.inter_node / 1e9);
  std::set<std::string> shown;
  for (const PlanEntry& item : cases) {
    if (shown.insert(heading(item.workload)).second) text += table_of(item.workload, cases, rates);
  }
  text +=
      "\n"
      "on a rank          the most experts that a rank stores, and so its share of their weights\n"
      "skew               largest load over the mean, among experts / among ranks\n"
      "node MB, net MB    dispatch bytes through the busiest link in a node, and to the network\n"
      "dispatch, combine  time on the slower link (bound) when a token crosses to a node only "
      "once;\n"
      "                   a floor, without latency or kernel time\n"
      "no dedup           dispatch / combine when every selection is sent by itself\n"
      "memory             the fullest rank's tokens, received rows and results, without weights\n";
  const auto has_idle_ranks = [](const PlanEntry& item) {
    return item.ranks > item.workload.shape.experts;
  };
  if (std::any_of(cases.begin(), cases.end(), has_idle_ranks)) {
    text +=
        "\nWhere ranks outnumber experts some receive nothing; --redundant-experts gives them "
        "copies.\n";
  }
  return text;
}

}  // namespace moebench
