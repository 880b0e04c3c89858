#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/crossover.hpp"
#include "base/statistics.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"
#include "predict/plan.hpp"
#include "predict/words.hpp"
#include "text/table.hpp"

namespace moebench {
namespace {

std::int64_t whole_bytes(double bytes) { return std::llrint(bytes); }

OrderedJson link_bytes(const PlannedRows& rows, std::size_t row_bytes) {
  const auto size = static_cast<double>(row_bytes);
  return {{"local", whole_bytes(rows.local * size)},
          {"intra_node", whole_bytes(rows.intra_node * size)},
          {"inter_node", whole_bytes(rows.inter_node * size)},
          {"peak_intra_node", whole_bytes(rows.peak_intra_node * size)},
          {"peak_inter_node", whole_bytes(rows.peak_inter_node * size)}};
}

/// One workload and cluster on both routes.
struct Rivals {
  const PlanEntry& alltoall;
  const PlanEntry& allgather;

  /// The route with the lower floor, if alltoall moves these `rows`; empty if they are level.
  std::string faster(PlannedRows Plan::* rows, const LinkRates& rates) const {
    // The routing is sampled, so a smaller lead may be chance.
    constexpr double least_lead = 1.02;
    const double sending = (alltoall.plan.*rows).floor_us(1, rates);
    const double gathering = allgather.plan.deduplicated.floor_us(1, rates);
    if (least_lead * sending < gathering) return "alltoall";
    return least_lead * gathering < sending ? "allgather" : "";
  }
};

/// One for every two cases, or none unless both routes were asked for.
std::vector<Rivals> rivals_in(std::span<const PlanEntry> cases) {
  std::vector<Rivals> all;
  for (std::size_t i = 0; i + 1 < cases.size() && cases[0].route != cases[1].route; i += 2) {
    const std::size_t gathers = cases[i].route == MoeRoute::allgather ? 0 : 1;
    all.push_back({cases[i + 1 - gathers], cases[i + gathers]});
  }
  return all;
}

OrderedJson as_json(const PlanEntry& item, const LinkRates& rates) {
  const Workload& workload = item.workload;
  const Plan& plan = item.plan;
  OrderedJson json{{"ranks", item.ranks},
                   {"nodes", item.nodes},
                   {"model", workload.model},
                   {"tokens", workload.tokens},
                   {"hidden", workload.shape.hidden},
                   {"experts", workload.model_experts},
                   {"topk", workload.shape.topk},
                   {"dtype", name_of(workload.shape.dtype)},
                   {"routing", workload.routing},
                   {"redundant_experts", workload.redundant_experts},
                   {"experts_per_rank", ceil_div(workload.shape.experts, item.ranks)},
                   {"expert_skew", four_decimals(plan.expert_skew)},
                   {"rank_skew", four_decimals(plan.rank_skew)},
                   {"busiest_rank", plan.busiest_rank},
                   {"memory_bytes", plan.memory_bytes}};
  if (item.route) json["route"] = name_in(moe_route_names, *item.route);
  const auto add_leg = [&](const std::string& leg, std::size_t row_bytes,
                           const std::vector<ConventionBytes>& conventions) {
    json[leg + "_floor_us"] = four_decimals(plan.deduplicated.floor_us(row_bytes, rates));
    json[leg + "_floor_no_dedup_us"] = four_decimals(plan.direct.floor_us(row_bytes, rates));
    json[leg + "_bytes"] = link_bytes(plan.deduplicated, row_bytes);
    json[leg + "_bytes_no_dedup"] = link_bytes(plan.direct, row_bytes);
    for (const auto& [key, bytes] : conventions)
      json[leg + "_bytes_by_convention"][key] = whole_bytes(bytes);
  };
  add_leg("dispatch", workload.shape.dispatch_row_bytes(), plan.dispatch_conventions);
  add_leg("combine", workload.shape.value_row_bytes(), plan.combine_conventions);
  return json;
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
               "combine us", "bound", "no dedup us", "memory", "route", "routing"});
  for (const auto& item : cases) {
    if (heading(item.workload) != title) continue;
    std::vector<Cell> row = table_row(item, rates);
    row.emplace_back(item.route ? name_in(moe_route_names, *item.route) : "");
    row.emplace_back(one_routing ? "" : item.workload.routing);
    table.add(std::move(row));
  }
  return fmt::format("\n{}{}\n{}", title, one_routing ? ", routing " + workload.routing : "",
                     table.without_empty_columns().plain());
}

/// Where the faster route changes with the ranks, for the cases with this workload's heading.
std::string crossovers_of(const Workload& workload, std::span<const PlanEntry> cases,
                          const LinkRates& rates) {
  std::map<std::size_t, std::map<std::size_t, Rivals>> by_spares_and_ranks;
  for (const Rivals& rivals : rivals_in(cases)) {
    const PlanEntry& item = rivals.alltoall;
    if (heading(item.workload) == heading(workload))
      by_spares_and_ranks[item.workload.redundant_experts].emplace(item.ranks, rivals);
  }
  std::string text;
  for (const auto& [spares, by_ranks] : by_spares_and_ranks) {
    for (const auto& [dedup, rows] :
         {std::pair("with", &Plan::deduplicated), {"without", &Plan::direct}}) {
      std::vector<Winner> winners;
      for (const auto& [ranks, rivals] : by_ranks)
        winners.push_back({ranks, rivals.faster(rows, rates)});
      text += fmt::format("If alltoall goes {} dedup{}: {}\n", dedup,
                          spares > 0 ? ", among " + counted(spares, "redundant expert") : "",
                          describe_crossover(winners, "rank"));
    }
  }
  return text.empty() ? text : "\n" + text;
}

}  // namespace

OrderedJson plan_json(std::span<const PlanEntry> cases, const LinkRates& rates) {
  OrderedJson list = OrderedJson::array();
  for (const PlanEntry& item : cases) list.push_back(as_json(item, rates));
  for (std::size_t i = 0; const Rivals& rivals : rivals_in(cases)) {
    for (const auto& [key, rows] : {std::pair("faster_route", &Plan::deduplicated),
                                    {"faster_route_no_dedup", &Plan::direct}}) {
      const std::string name = rivals.faster(rows, rates);
      list[i][key] = list[i + 1][key] = name.empty() ? "neither" : name;
    }
    i += 2;
  }
  return list;
}

std::string plan_tables(std::span<const PlanEntry> cases, const LinkRates& rates,
                        std::size_t ranks_per_node) {
  std::string text =
      fmt::format("{} a node; each has {:g} GB/s inside the node and {:g} GB/s to the network\n",
                  counted(ranks_per_node, "rank"), rates.intra_node / 1e9, rates.inter_node / 1e9);
  std::set<std::string> shown;
  for (const PlanEntry& item : cases) {
    if (shown.insert(heading(item.workload)).second)
      text += table_of(item.workload, cases, rates) + crossovers_of(item.workload, cases, rates);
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
  if (std::ranges::count(cases, std::optional(MoeRoute::allgather), &PlanEntry::route) > 0) {
    text +=
        "allgather          every token reaches every rank; with no dedup, no rank passes it on\n"
        "\nThe floors of both routes grow in step with the tokens, so only the ranks change their "
        "order.\n"
        "Latency and kernels make it change with the tokens too; 'moebench moe --route' measures "
        "where.\n";
  }
  const auto has_idle_ranks = [](const PlanEntry& item) {
    return item.ranks > item.workload.shape.experts;
  };
  if (std::ranges::any_of(cases, has_idle_ranks)) {
    text +=
        "\nWhere ranks outnumber experts some receive nothing; --redundant-experts gives them "
        "copies.\n";
  }
  return text;
}

}  // namespace moebench
