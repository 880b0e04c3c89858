#include <algorithm>

#include "report/sections.hpp"
#include "report/sweeps.hpp"

namespace moebench {
namespace {

const Case* at_size(const Cases& sweep, const std::string& backend, std::uint64_t size) {
  auto found = std::partition_point(sweep.begin(), sweep.end(),
                                    [&](const Case* one) { return one->key.size_bytes < size; });
  for (; found != sweep.end() && (*found)->key.size_bytes == size; ++found) {
    if ((*found)->key.backend == backend) return *found;
  }
  return nullptr;
}

/// NaN for the baseline itself and where it is missing.
double speedup(const Case& one, const Cases& sweep, const std::string& baseline) {
  const Case* base = at_size(sweep, baseline, one.key.size_bytes);
  return base == nullptr || base == &one ? no_value : base->median_us() / one.median_us();
}

/// `own` are one back end's cases of the sweep, by rising size.
std::vector<Cell> digest(const std::string& label, const Cases& own, const Cases& sweep,
                         const std::string& baseline) {
  double peak = no_value;
  std::vector<double> ratios;
  for (const Case* one : own) {
    if (one->busbw_gbs() > 0 && !(peak >= one->busbw_gbs())) peak = one->busbw_gbs();
    if (speedup(*one, sweep, baseline) > 0) ratios.push_back(speedup(*one, sweep, baseline));
  }
  const auto half = std::find_if(own.begin(), own.end(),
                                 [&](const Case* one) { return one->busbw_gbs() >= peak / 2; });
  const auto size_of = [](const Case* one) {
    return size_cell(static_cast<double>(one->key.size_bytes));
  };
  return {label,
          own.front()->key.backend,
          time_cell(own.front()->median_us()),
          size_of(own.front()),
          rate_cell(peak),
          half == own.end() ? Cell() : size_of(*half),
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
  for (const auto& group :
       group_by(sweep, [](const Case& one) { return std::to_string(one.key.size_bytes); })) {
    const std::uint64_t size = group.second.front()->key.size_bytes;
    std::vector<Cell> row{size_cell(static_cast<double>(size))};
    for (const auto& [backend, own] : backends) {
      const Case none;
      const Case* found = at_size(own, backend, size);
      const Case& one = found != nullptr ? *found : none;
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
          : fmt::format("Latency is the median at the smallest size. Ratios are the "
                        "geometric mean and the worst over all sizes. {}",
                        buffers_note));
  for (const auto& [label, sweep] : sweeps) {
    document.heading(3, label, sweeps.size() > 2);
    const Table table = sweep_table(sweep, baseline);
    document.table(run.imported() ? table.without_empty_columns() : table);
  }
}

}  // namespace moebench
