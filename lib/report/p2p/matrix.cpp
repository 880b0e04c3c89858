#include <set>

#include "base/blocks.hpp"
#include "base/units.hpp"
#include "report/p2p/pairs.hpp"
#include "report/sweeps.hpp"

namespace moebench {
namespace {

constexpr std::size_t most_columns = 16;
constexpr std::size_t most_listed = 10;
// Times the median of its kind. Latency varies more from core to core without anything being wrong.
constexpr double slow_copy_from = 1.25;
constexpr double slow_latency_from = 2;

const RankPlace& place_of(const Run& run, int rank) {
  static const RankPlace unknown;
  const auto found = run.places.find(rank);
  return found == run.places.end() ? unknown : found->second;
}

Cell cell_of(double median_us, const Case& any, bool latency) {
  const double copies = value_or(any.facts, keys::bus_factor, 1);
  return latency ? time_cell(median_us) : rate_cell(copies * any.bytes() / median_us / 1e3);
}

/// Each cell is the median of the pairs from one group of ranks to another.
Table matrix(const Pairs& pairs, bool latency, const std::function<int(int)>& group_of,
             const char* corner) {
  std::map<std::pair<int, int>, std::vector<double>> cells;
  std::set<int> groups;
  for (const auto& [ends, one] : pairs) {
    cells[{group_of(ends.first), group_of(ends.second)}].push_back(one->median_us());
    groups.insert({group_of(ends.first), group_of(ends.second)});
  }
  std::vector<std::string> columns{corner};
  for (const int group : groups) columns.push_back(std::to_string(group));
  Table table(std::move(columns));
  for (const int from : groups) {
    std::vector<Cell> row{from};
    for (const int to : groups)
      row.push_back(
          cell_of(Distribution(cells[{from, to}]).median(), *pairs.begin()->second, latency));
    table.add(std::move(row));
  }
  return table;
}

/// The nodes whose pairs with other nodes are slowest.
Table slowest_nodes(const Run& run, const Pairs& pairs, bool latency) {
  struct Node {
    std::string host;
    std::vector<double> inside, outside;
  };
  std::map<int, Node> nodes;
  for (const auto& [ends, one] : pairs) {
    const bool inside = place_of(run, ends.first).node == place_of(run, ends.second).node;
    for (const int rank : {ends.first, ends.second}) {
      Node& node = nodes[place_of(run, rank).node];
      node.host = place_of(run, rank).host;
      (inside ? node.inside : node.outside).push_back(one->median_us());
    }
  }
  std::multimap<double, int, std::greater<>> ranked;
  for (const auto& [number, node] : nodes)
    ranked.emplace(node.outside.empty() ? 0 : Distribution(node.outside).median(), number);
  Table table({"slowest nodes", "host", "with other nodes", "inside"});
  const Case& any = *pairs.begin()->second;
  while (ranked.size() > most_listed) ranked.erase(std::prev(ranked.end()));
  for (const auto& [time, number] : ranked) {
    const Node& node = nodes[number];
    table.add({number, node.host, cell_of(Distribution(node.outside).median(), any, latency),
               cell_of(Distribution(node.inside).median(), any, latency)});
  }
  return table;
}

/// Pairs much slower than the median of their kind, the worst first.
std::vector<std::string> outliers(const Run& run, const Pairs& pairs, bool latency) {
  constexpr auto kinds =
      std::to_array({"between nodes", "between NUMA nodes", "inside a NUMA node"});
  const double slower = latency ? slow_latency_from : slow_copy_from;
  const auto kind_of = [&](std::pair<int, int> ends) {
    const RankPlace& from = place_of(run, ends.first);
    const RankPlace& to = place_of(run, ends.second);
    return from.node != to.node ? 0 : from.numa != to.numa ? 1 : 2;
  };
  std::vector<std::vector<double>> times(kinds.size());
  for (const auto& [ends, one] : pairs) times.at(kind_of(ends)).push_back(one->median_us());
  const auto usual = mapped(times, [](const auto& all) { return Distribution(all).median(); });
  std::multimap<double, std::string, std::greater<>> ranked;
  for (const auto& [ends, one] : pairs) {
    const double expected = usual.at(kind_of(ends));
    if (!(one->median_us() > slower * expected)) continue;
    const char* unit = latency ? "" : " GB/s";
    ranked.emplace(
        one->median_us() / expected,
        fmt::format("Slow: rank {} ({}) to rank {} ({}): {}{}, where the median {} is {}{}.",
                    ends.first, place_of(run, ends.first).host, ends.second,
                    place_of(run, ends.second).host, cell_of(one->median_us(), *one, latency).text,
                    unit, kinds.at(kind_of(ends)), cell_of(expected, *one, latency).text, unit));
  }
  return mapped(ranked, [](const auto& entry) { return entry.second; });
}

}  // namespace

void report_matrix(const Run& run, const std::string& title, const Pairs& pairs, bool latency,
                   Document& document) {
  if (pairs.empty()) return;
  std::set<int> nodes;
  for (const auto& [rank, place] : run.places) nodes.insert(place.node);
  document.heading(3, title);
  const int ranks = run.imported() ? pairs.begin()->second->key.ranks : run.ranks;
  if (std::cmp_less_equal(ranks, most_columns)) {
    document.table(matrix(pairs, latency, [](int rank) { return rank; }, "from / to rank"));
  } else if (nodes.size() == 1) {
    const auto block = static_cast<int>(ceil_div(ranks, most_columns));
    document.table(matrix(
        pairs, latency, [&](int rank) { return rank - rank % block; },
        "from / to ranks starting at"));
  } else if (nodes.size() <= most_columns) {
    document.table(matrix(
        pairs, latency, [&](int rank) { return place_of(run, rank).node; }, "from / to node"));
  } else {
    document.table(slowest_nodes(run, pairs, latency));
  }
  document.list(outliers(run, pairs, latency), most_listed);
}

void report_logged_matrices(const Cases& cells, Document& document) {
  if (cells.empty()) return;
  const auto tests = group_by(cells, [](const Case& cell) {
    CaseKey key = cell.key;
    if (const auto pattern = key.axes.extract(keys::pattern))
      key.op = pattern.mapped().substr(0, pattern.mapped().find('_'));
    for (const char* axis : {keys::src, keys::dst, keys::numa}) key.axes.erase(axis);
    key.dtype.clear();
    key.nodes = key.nodes > 1 ? key.nodes : 0;
    return sweep_label(key, true) + ", " + format_bytes(key.size_bytes);
  });
  document.heading(2, "GPU matrices, from logs");
  if (refer_to_csv(tests.size(), document)) return;
  if (tests.size() > most_printed_sweeps) document.heading(3, "All matrices", true);
  Table digests({"test", "cells", "median time", "median GB/s", "lowest", "slowest"});
  const auto end_name = [](const Case& cell, const char* end) {
    return value_or(cell.key.axes, end, "host");
  };
  for (const auto& [label, own] : tests) {
    const Case& slowest = *std::ranges::max(own, {}, &Case::median_us);
    digests.add({label, own.size(), time_cell(distribution_of(own, &Case::median_us).median()),
                 rate_cell(distribution_of(own, &Case::busbw_gbs).median()),
                 rate_cell(slowest.busbw_gbs()),
                 value_or(slowest.key.axes, keys::pattern,
                          end_name(slowest, keys::src) + " to " + end_name(slowest, keys::dst))});
  }
  document.table(digests.without_empty_columns());
  for (const auto& [label, own] : tests) {
    const Case& any = *own[0];
    if (any.number(keys::src) < 0 || any.number(keys::dst) < 0) continue;
    const bool latency = any.key.op == "latency";
    const auto block = std::max(1, static_cast<int>(ceil_div(any.key.ranks, most_columns)));
    document.heading(3, label + (latency ? "" : ": GB/s"), tests.size() > 2);
    document.table(matrix(
        pairs_of(own), latency, [&](int rank) { return rank - rank % block; },
        block > 1 ? "from / to ranks starting at" : "from / to rank"));
  }
}

}  // namespace moebench
