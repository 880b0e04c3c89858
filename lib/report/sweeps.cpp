#include "report/sweeps.hpp"

#include <algorithm>

namespace moebench {
namespace {

bool same_label(const CaseKey& a, const CaseKey& b) {
  return a.op == b.op && a.dtype == b.dtype && a.ranks == b.ranks && a.nodes == b.nodes &&
         a.axes == b.axes;
}

}  // namespace

std::string sweep_label(const CaseKey& key, bool imported) {
  std::string label = key.op;
  for (const std::string& part : {key.dtype, key.axis(keys::redop)})
    label += part.empty() ? "" : " " + part;
  if (key.axis(keys::in_place) == "1") label += " in place";
  // A live run's cases agree in the rest, or differ only as their back ends do.
  if (imported && key.ranks > 0) label += ", " + counted(key.ranks, "rank");
  if (imported && key.nodes > 0) label += ", " + counted(key.nodes, "node");
  for (const auto& [name, value] : key.axes) {
    if (name == keys::redop || name == keys::in_place || (name == keys::graph && value == "0"))
      continue;
    if (imported || name == keys::root || name == keys::group)
      label += fmt::format(", {} {}", name, value);
  }
  return label;
}

Sweeps sweeps_of(const Run& run, const Cases& cases) {
  const CaseKey* last = nullptr;
  std::string last_label;
  auto sweeps = group_by(cases, [&](const Case& one) {
    // Neighbours are mostly of one sweep, and comparing is quicker than labelling.
    if (last == nullptr || !same_label(*last, one.key))
      last_label = sweep_label(one.key, run.imported());
    last = &one.key;
    return last_label;
  });
  for (auto& [label, sweep] : sweeps) {
    std::ranges::stable_sort(sweep, {}, [](const Case* one) { return one->key.size_bytes; });
  }
  return sweeps;
}

bool refer_to_csv(std::size_t sweeps, Document& document) {
  if (sweeps <= most_printed_sweeps) return false;
  const bool too_many = sweeps > most_written_sweeps;
  document.paragraph(fmt::format("There are {} sweeps over sizes; see {}.", sweeps,
                                 too_many ? "summary.csv" : "their tables in summary.md"));
  return too_many;
}

void report_logged(const Run& run, const std::string& title, Cases& cases, Document& document) {
  if (!run.imported()) return;
  const auto is_logged = [](const Case* one) { return !one->traits.imported_table; };
  const auto sweeps = sweeps_of(run, filtered(cases, is_logged));
  std::erase_if(cases, is_logged);
  if (sweeps.empty()) return;
  document.heading(2, title + ", from logs");
  if (refer_to_csv(sweeps.size(), document)) return;
  Table digests({"test", "backend", "time", "at", "peak GB/s"});
  for (const auto& [label, sweep] : sweeps) {
    for (const auto& [backend, own] : by_backend(sweep)) {
      digests.add({label, backend, time_cell(own[0]->median_us()), size_cell(own[0]->bytes()),
                   rate_cell(distribution_of(own, &Case::busbw_gbs).max())});
    }
  }
  if (sweeps.size() > most_printed_sweeps) document.heading(3, "All sweeps", true);
  document.table(digests.without_empty_columns());
  for (const auto& [label, sweep] : sweeps) {
    Table table({"size", "backend", "time", "GB/s"});
    for (const Case* one : sweep) {
      table.add({size_cell(one->bytes()), one->key.backend, time_cell(one->median_us()),
                 rate_cell(one->busbw_gbs())});
    }
    document.heading(3, label, sweeps.size() > 2);
    document.table(table.without_empty_columns());
  }
}

}  // namespace moebench
