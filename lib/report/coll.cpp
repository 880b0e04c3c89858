#include <algorithm>

#include "report/sections.hpp"
#include "report/sweeps.hpp"

namespace moebench {
namespace {

/// The cases of one size in a sweep.
Cases at_size(const Cases& sweep, double bytes) {
  const auto found = std::ranges::equal_range(sweep, bytes, {}, &Case::bytes);
  return {found.begin(), found.end()};
}

/// NaN for the baseline itself and where it is missing.
double speedup(const Case& one, const Cases& sweep, const std::string& baseline) {
  const Case& base = case_on(at_size(sweep, one.bytes()), baseline);
  return &base == &one ? no_value : base.median_us() / one.median_us();
}

/// `own` are one back end's cases of the sweep, by rising size.
std::vector<Cell> digest(const std::string& label, const Cases& own, const Cases& sweep,
                         const std::string& baseline) {
  const double highest = distribution_of(own, &Case::busbw_gbs).max();
  const double peak = highest > 0 ? highest : no_value;
  auto ratios = mapped(own, [&](const Case* one) { return speedup(*one, sweep, baseline); });
  std::erase_if(ratios, [](double ratio) { return !(ratio > 0); });
  const auto half =
      std::ranges::find_if(own, [&](const Case* one) { return one->busbw_gbs() >= peak / 2; });
  return {label,
          own.front()->key.backend,
          time_cell(own.front()->median_us()),
          size_cell(own.front()->bytes()),
          rate_cell(peak),
          half == own.end() ? Cell() : size_cell((*half)->bytes()),
          ratio_cell(geometric_mean(ratios)),
          ratio_cell(Distribution(ratios).min())};
}

Table sweep_table(const Cases& sweep, const std::string& baseline) {
  const auto backends = by_backend(sweep);
  std::vector<std::string> columns{"size"};
  for (const auto& [backend, own] : backends) {
    columns.insert(columns.end(), {backend + " time", "bus GB/s", "limit %"});
    if (backend != baseline) columns.push_back("vs " + baseline);
  }
  Table table(std::move(columns));
  for (const auto& [size, cases] : group_by(sweep, &Case::bytes)) {
    std::vector<Cell> row{size_cell(size)};
    for (const auto& [backend, own] : backends) {
      const Case& one = case_on(cases, backend);
      row.insert(row.end(), {time_cell(one.median_us()), rate_cell(one.busbw_gbs()),
                             fixed(one.limit_percent(), 0)});
      if (backend != baseline) row.push_back(ratio_cell(speedup(one, sweep, baseline)));
    }
    table.add(std::move(row));
  }
  return table;
}

}  // namespace

void report_coll(const Run& run, const Cases& cases, Document& document) {
  const std::string& baseline = baseline_of(cases);
  const auto sweeps = sweeps_of(run, cases);
  document.heading(2, "Collectives");
  // With more, each pair's own tables would bury the verdict.
  constexpr std::size_t most_pair_sweeps = 12;
  if (sweeps.size() > most_pair_sweeps && report_pair_sweeps(sweeps, document)) return;
  const bool crowded = run.imported() && sweeps.size() > most_printed_sweeps;
  if (crowded && refer_to_csv(sweeps.size(), document)) return;
  Table digests({"operation", "backend", "latency", "at", "peak bus GB/s", "half of it at",
                 "vs " + baseline, "worst"});
  for (const auto& [label, sweep] : sweeps) {
    for (const auto& [backend, own] : by_backend(sweep))
      digests.add(digest(label, own, sweep, baseline));
  }
  if (crowded) document.heading(3, "All sweeps", true);
  document.table(digests.without_empty_columns());
  document.paragraph(
      run.imported()
          ? "Latency is the time at the smallest size. Times are the means that the logs print."
          : "Latency is the median at the smallest size. Ratios are the geometric mean and the "
            "worst over all sizes." +
                buffers_note(cases));
  for (const auto& [label, sweep] : sweeps) {
    document.heading(3, label, sweeps.size() > 2);
    const Table table = sweep_table(sweep, baseline);
    document.table(run.imported() ? table.without_empty_columns() : table);
  }
}

}  // namespace moebench
