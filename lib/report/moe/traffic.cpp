#include <algorithm>
#include <numeric>

#include "report/sections.hpp"

namespace moebench {
namespace {

constexpr std::string_view convention_prefix = keys::convention;
constexpr std::array workload_axes{keys::tokens, keys::hidden,  keys::experts,
                                   keys::topk,   keys::routing, keys::redundant_experts};

struct Balance {
  double expert_skew = no_value;
  double rank_skew = no_value;
  int busiest_rank = -1;
};

Balance balance_of(const Case& dispatch) {
  const ReducedSeries& loads = dispatch.find(keys::expert_rows);
  const double total = std::accumulate(loads.values.begin(), loads.values.end(), 0.0);
  if (total <= 0) return {};
  Balance balance{
      Distribution(loads.values).max() * static_cast<double>(loads.values.size()) / total, 0};
  const double* next = loads.values.data();
  for (const auto& [rank, count] : loads.ranks) {
    const double skew = std::accumulate(next, next + count, 0.0) * dispatch.key.ranks / total;
    if (skew > balance.rank_skew) balance = {balance.expert_skew, skew, rank};
    next += count;
  }
  return balance;
}

std::vector<std::string> conventions_of(const Case& leg) {
  std::vector<std::string> names;
  for (const auto& [name, series] : leg.series) {
    if (name.starts_with(convention_prefix)) names.push_back(name.substr(convention_prefix.size()));
  }
  return names;
}

double convention_gbs(const Case& leg, const std::string& convention) {
  return leg.rate_gbs(leg.mean_per_rank(std::string(convention_prefix) + convention));
}

/// Whether a convention's rate is above that of the link that it is about, where that is known.
bool above_link(const Case& leg, const std::string& convention) {
  const bool inside = convention == "rank_dedup" || convention == "remote_ranks";
  const double memory = std::max(leg.fact(keys::memory_read_GBs), leg.fact(keys::memory_write_GBs));
  return convention_gbs(leg, convention) >
         (leg.key.nodes > 1 && !inside ? leg.fact(keys::network_GBs) : memory);
}

std::vector<Cell> workload_cells(const Case& one) {
  std::vector<Cell> cells{one.key.dtype};
  for (const char* axis : workload_axes) cells.emplace_back(one.key.axis(axis));
  return cells;
}

/// These come last and only where they were given, so that no other column ever moves.
std::vector<std::string> given_axes(const Cases& cases) {
  return filtered(std::vector<std::string>{keys::layout, keys::route},
                  [&](const std::string& axis) {
                    return std::ranges::any_of(
                        cases, [&](const Case* one) { return one->key.axes.contains(axis); });
                  });
}

Table workload_table(std::string columns, const std::vector<std::string>& given) {
  for (const std::string& axis : given) columns += "," + axis;
  return csv_table("dtype,tokens,hidden,experts,topk,routing,redundant_experts," + columns);
}

Table traffic_summary(const Cases& legs, const std::vector<std::string>& conventions) {
  std::string columns =
      "op,median_us,local_bytes,node_bytes,network_bytes,expert_skew,rank_skew,busiest_rank,"
      "above_link";
  for (const std::string& name : conventions) columns += "," + name + "_GBs";
  const std::vector<std::string> given = given_axes(legs);
  Table table = workload_table(columns, given);
  for (const auto& [label, workload] : group_by(legs, moe_label)) {
    const Balance balance = balance_of(*workload.front());
    for (const Case* leg : workload) {
      std::vector<Cell> row = workload_cells(*leg);
      row.emplace_back(leg->key.op);
      for (const double value :
           {leg->median_us(), leg->mean_per_rank(keys::local_bytes),
            leg->mean_per_rank(keys::node_bytes), leg->mean_per_rank(keys::network_bytes),
            balance.expert_skew, balance.rank_skew}) {
        row.push_back(csv_number(value));
      }
      const auto above =
          filtered(conventions, [&](const auto& name) { return above_link(*leg, name); });
      row.push_back(balance.busiest_rank >= 0 ? Cell(balance.busiest_rank) : figure("nan"));
      row.emplace_back(join(above, " "));
      for (const std::string& name : conventions)
        row.push_back(csv_number(convention_gbs(*leg, name)));
      for (const std::string& axis : given) row.emplace_back(leg->key.axis(axis));
      table.add(std::move(row));
    }
  }
  return table;
}

Table traffic_matrix(const Cases& dispatches) {
  const std::vector<std::string> given = given_axes(dispatches);
  Table table = workload_table("src_rank,dst_rank,dst_node,selections", given);
  for (const Case* dispatch : dispatches) {
    const bool by_node = dispatch->series.contains(keys::rows_to_node);
    const ReducedSeries& matrix = dispatch->find(by_node ? keys::rows_to_node : keys::rows_to_rank);
    const double* next = matrix.values.data();
    for (const auto& [rank, count] : matrix.ranks) {
      for (std::size_t to = 0; to < count; ++to) {
        std::vector<Cell> row = workload_cells(*dispatch);
        row.insert(row.end(), {rank, by_node ? figure("nan") : Cell(to),
                               by_node ? Cell(to) : figure("nan"), fixed(*next++, 6)});
        for (const std::string& axis : given) row.emplace_back(dispatch->key.axis(axis));
        table.add(std::move(row));
      }
    }
  }
  return table;
}

void show_matrix(const Case& dispatch, Document& document) {
  const ReducedSeries& matrix = dispatch.find(keys::rows_to_rank);
  const std::size_t ranks = matrix.ranks.size();
  if (ranks < 2 || ranks > 16 || matrix.values.size() != ranks * ranks) return;
  std::vector<std::string> columns{"from \\ to"};
  for (std::size_t to = 0; to < ranks; ++to) columns.push_back(std::to_string(to));
  Table table(std::move(columns));
  for (std::size_t from = 0; from < ranks; ++from) {
    std::vector<Cell> row{from};
    for (std::size_t to = 0; to < ranks; ++to)
      row.push_back(fixed(matrix.values[from * ranks + to], 1));
    table.add(std::move(row));
  }
  document.heading(3, "Selections between ranks: " + moe_label(dispatch), true);
  document.table(table);
}

void show_routes(const Cases& dispatches, Document& document) {
  Table table({"workload", "backend", "stays local", "crosses the node", "crosses the network",
               "expert skew", "rank skew", "busiest rank"});
  for (const Case* leg : dispatches) {
    const Balance balance = balance_of(*leg);
    table.add({moe_label(*leg), leg->key.backend, size_cell(leg->mean_per_rank(keys::local_bytes)),
               size_cell(leg->mean_per_rank(keys::node_bytes)),
               size_cell(leg->mean_per_rank(keys::network_bytes)), fixed(balance.expert_skew, 2),
               fixed(balance.rank_skew, 2),
               balance.busiest_rank >= 0 ? Cell(balance.busiest_rank) : Cell()});
  }
  document.heading(3, "Dispatch traffic of the mean rank, and load over all routings as max / mean",
                   true);
  document.table(table);
}

void show_conventions(const Cases& legs, const std::vector<std::string>& conventions,
                      Document& document) {
  std::vector<std::string> columns{"workload", "backend", "op"};
  columns.insert(columns.end(), conventions.begin(), conventions.end());
  Table table(std::move(columns));
  std::vector<std::string> impossible;
  for (const Case* leg : legs) {
    std::vector<Cell> row{moe_label(*leg), leg->key.backend, leg->key.op};
    for (const std::string& name : conventions) {
      row.push_back(rate_cell(convention_gbs(*leg, name)));
      if (above_link(*leg, name)) row.back().text += " (!)";
    }
    table.add(std::move(row));
    const double sent = leg->rate_gbs(leg->mean_per_rank(keys::network_bytes));
    if (sent > leg->fact(keys::network_GBs) && leg->key.axis(keys::ranks_per_node).empty()) {
      impossible.push_back(fmt::format(
          "{} {} on {} sent {:.3g} GB/s over a network of {:.3g} GB/s; check --inter-node.",
          moe_label(*leg), leg->key.op, leg->key.backend, sent, leg->fact(keys::network_GBs)));
    }
  }
  document.heading(3, "GB/s of the mean rank, by byte convention", true);
  document.table(table);
  document.paragraph(
      "tokens_topk is pplx's count, selections_plus16 DeepEP's low-latency one, rank_dedup and "
      "node_dedup DeepEP's normal NVLink and RDMA ones, and min_ranks_topk TensorRT-LLM's. "
      "remote_ranks and remote_nodes count only what must cross a link. (!) marks a rate above its "
      "link's, so it counts bytes that did not cross it.");
  if (impossible.empty()) return;
  document.heading(3, "Rates above the link's");
  document.list(impossible);
}

void show_balancing(const Cases& cases, Document& document) {
  Table table({"workload", "backend", "rank skew before", "after", "roundtrip before", "after",
               "speed-up"});
  const auto unbalanced = [](const Case& one) {
    CaseKey key = one.key;
    key.op.clear();
    key.size_bytes = 0;
    key.axes.erase(keys::redundant_experts);
    return key.describe();
  };
  for (const auto& [label, group] : group_by(cases, unbalanced)) {
    const Cases dispatches = with_op(group, "dispatch");
    const Cases trips = with_op(group, "roundtrip");
    if (trips.size() != 2 || dispatches.size() != 2) continue;
    table.add({moe_label(*trips[1]), trips[1]->key.backend,
               fixed(balance_of(*dispatches[0]).rank_skew, 2),
               fixed(balance_of(*dispatches[1]).rank_skew, 2), time_cell(trips[0]->median_us()),
               time_cell(trips[1]->median_us()),
               ratio_cell(trips[0]->median_us() / trips[1]->median_us())});
  }
  if (table.empty()) return;
  document.heading(3, "Redundant experts");
  document.table(table);
}

}  // namespace

void report_moe_traffic(const Cases& cases, Document& document) {
  const Cases legs = filtered(
      cases, [](const Case* one) { return one->key.op == "dispatch" || one->key.op == "combine"; });
  if (legs.empty()) return;
  const std::vector<std::string> conventions = conventions_of(*legs.front());
  for (const auto& [backend, own] : by_backend(legs)) {
    document.file("moe", backend, "traffic_summary.csv", traffic_summary(own, conventions));
    document.file("moe", backend, "traffic_matrix.csv", traffic_matrix(with_op(own, "dispatch")));
  }
  show_balancing(cases, document);
  show_routes(with_op(cases, "dispatch"), document);
  show_conventions(legs, conventions, document);
  for (const auto& [label, same] : group_by(with_op(cases, "dispatch"), moe_label))
    show_matrix(*same.front(), document);
}

}  // namespace moebench
