#include <algorithm>
#include <set>

#include "report/sections.hpp"

namespace moebench {
namespace {

std::pair<int, int> size_of_job(const Case* one) { return {one->key.ranks, one->key.nodes}; }

/// Without the layer, since the worst can be another one at each rank count.
std::string series_of(const Case& one) {
  const std::string label = moe_label(one);
  return label.substr(0, label.find(" layer="));
}

}  // namespace

void report_moe_scaling(std::span<const Run> runs, std::span<const std::string> names,
                        Document& document) {
  Cases roundtrips;
  std::map<const Case*, std::string> run_of;
  std::set<std::pair<int, int>> sizes;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    for (const Case& one : runs[i].cases) {
      if (one.key.benchmark != "moe" || one.key.op != "roundtrip" || one.status != Status::ok)
        continue;
      roundtrips.push_back(&one);
      run_of[&one] = names[i];
      sizes.insert(size_of_job(&one));
    }
  }
  if (sizes.size() < 2) return;
  std::ranges::stable_sort(roundtrips, {}, size_of_job);

  Table table({"tokens x hidden, experts", "backend", "ranks", "nodes", "roundtrip", "vs row above",
               "limit %", "run"});
  for (const auto& [series, workload] : group_by(roundtrips, series_of)) {
    for (const auto& [backend, own] : by_backend(workload)) {
      double above_us = no_value;
      for (const Case* one : own) {
        table.add({moe_label(*one), backend, one->key.ranks, one->key.nodes,
                   time_cell(one->median_us()), ratio_cell(one->median_us() / above_us),
                   fixed(one->limit_percent(), 0), run_of[one]});
        above_us = one->median_us();
      }
    }
  }
  document.heading(1, "MoE by rank count");
  document.table(table.without_empty_columns());
  document.paragraph("Tokens are for each rank, so an equal time is perfect scaling.");
}

}  // namespace moebench
