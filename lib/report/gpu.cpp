#include <algorithm>
#include <map>
#include <set>

#include "report/sections.hpp"

namespace moebench {
namespace {

std::int64_t blocks_of(const Case* one) { return one->number(keys::blocks); }

/// Tells a case from those that differ in more than their back end and blocks.
std::string label_without_blocks(const Case& one) {
  const CaseKey& key = one.key;
  if (key.benchmark == "moe") return fmt::format("moe {}, {}", key.op, moe_label(one));
  std::string label =
      fmt::format("{} {} {} {}", key.benchmark, key.op, key.dtype, size_cell(one.bytes()).text);
  for (const char* axis : {keys::redop, keys::root, keys::group, keys::src, keys::dst,
                           keys::pattern, keys::numa, keys::route, keys::mode, keys::blocking}) {
    if (!key.axis(axis).empty()) label += fmt::format(", {} {}", axis, key.axis(axis));
  }
  return label;
}

}  // namespace

Cases with_most_blocks(const Run& run, const Cases& cases) {
  if (run.imported()) return cases;
  std::int64_t most = -1;
  for (const Case* one : cases) most = std::max(most, blocks_of(one));
  return filtered(cases,
                  [&](const Case* one) { return blocks_of(one) < 0 || blocks_of(one) == most; });
}

void report_blocks(const Run& run, const Cases& cases, Document& document) {
  constexpr double near_best = 1.1;
  constexpr std::size_t most_rows = 600;
  constexpr std::size_t most_printed_rows = 40;
  if (run.imported()) return;
  const Cases swept = filtered(cases, [](const Case* one) { return blocks_of(one) > 0; });
  std::set<std::int64_t> counts;
  for (const Case* one : swept) counts.insert(blocks_of(one));
  if (counts.size() < 2) return;

  std::vector<std::string> columns{"case", "backend"};
  for (const std::int64_t count : counts) columns.push_back(counted(count, "SM"));
  columns.emplace_back("enough");
  Table table(std::move(columns));
  std::size_t rows = 0;
  // Sizes that differ can print alike.
  const auto identity = [](const Case& one) {
    return std::pair(label_without_blocks(one), one.key.size_bytes);
  };
  for (const auto& [name, alike] : group_by(swept, identity)) {
    for (const auto& [backend, own] : by_backend(alike)) {
      if (++rows > most_rows) continue;
      std::map<std::int64_t, double> times;
      for (const Case* one : own) times[blocks_of(one)] = one->median_us();
      std::vector<Cell> row{name.first, backend};
      for (const std::int64_t count : counts)
        row.push_back(times.contains(count) ? time_cell(times[count]) : Cell());
      const double best = distribution_of(own, &Case::median_us).min();
      const auto enough =
          std::ranges::find_if(times, [&](auto time) { return time.second <= near_best * best; });
      row.push_back(enough == times.end() ? Cell() : Cell(enough->first));
      table.add(std::move(row));
    }
  }
  document.heading(2, "Time against SMs");
  document.paragraph(fmt::format(
      "Medians. 'enough' is the fewest SMs within {:.0f}% of the best time. The other tables are "
      "for {}, and summary.csv has all.",
      100 * (near_best - 1), counted(*counts.rbegin(), "SM")));
  if (rows > most_printed_rows) document.heading(3, "Each case", true);
  document.table(table);
}

void report_launching(const Cases& cases, Document& document) {
  const Cases gated =
      filtered(cases, [](const Case* one) { return one->series.contains(keys::launch_us); });
  if (gated.empty()) return;
  Table table({"operation", "backend", "launch", "highest"});
  for (const auto& [name, alike] :
       group_by(gated, [](const Case& one) { return one.key.benchmark + " " + one.key.op; })) {
    for (const auto& [backend, own] : by_backend(alike)) {
      const Distribution times = distribution_of(
          own, [](const Case* one) { return one->values(keys::launch_us).median(); });
      table.add({name, backend, time_cell(times.median()), time_cell(times.max())});
    }
  }
  document.heading(2, "Launching");
  document.table(table);
  document.paragraph(
      "The host's time to queue one operation: the median and the highest over its cases. The "
      "times above leave it out, since the GPU starts a sample only once all of it is queued.");
}

}  // namespace moebench
