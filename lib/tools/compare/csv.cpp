#include <set>

#include "tools/compare/report.hpp"

namespace moebench {

std::string comparison_csv(const Comparison& comparison) {
  constexpr int decimals = 6;
  std::vector<std::string> columns = split(
      "benchmark op backend ranks nodes dtype size_bytes verdict base_us new_us ratio ratio_low "
      "ratio_high base_runs new_runs base_samples new_samples note",
      ' ');
  std::set<std::string> axes;
  for (const CaseComparison& one : comparison.cases) {
    for (const auto& [name, value] : one.key.axes) axes.insert(name);
  }
  columns.insert(columns.end(), axes.begin(), axes.end());
  std::string text = csv_line(std::vector<Cell>(columns.begin(), columns.end()));
  for (const CaseComparison& one : comparison.cases) {
    const CaseKey& key = one.key;
    const auto& [base, fresh] = one.sides;
    const Judgement judgement = one.judgement.value_or(Judgement());
    std::vector<Cell> row{key.benchmark, key.op,    key.backend,    key.ranks,
                          key.nodes,     key.dtype, key.size_bytes, one.verdict()};
    for (const double value : {base.median_us, fresh.median_us, judgement.ratio,
                               judgement.interval.low, judgement.interval.high}) {
      row.push_back(fixed(value, decimals));
    }
    row.insert(row.end(), {base.runs, fresh.runs, base.samples, fresh.samples, one.note()});
    for (const std::string& axis : axes) row.emplace_back(key.axis(axis));
    text += csv_line(row);
  }
  return text;
}

}  // namespace moebench
