#include <algorithm>
#include <cmath>
#include <map>

#include "report/sweeps.hpp"

namespace moebench {

bool report_pair_sweeps(const Sweeps& sweeps, Document& document) {
  struct Peak {
    double rate;
    std::string hosts;
  };
  std::map<std::string, std::vector<Peak>> tests;
  for (const auto& [label, sweep] : sweeps) {
    CaseKey key = sweep.front()->key;
    const std::string hosts = key.axis(keys::hosts);
    if (hosts.empty()) return false;
    for (const char* axis : {keys::hosts, keys::log, keys::repeat}) key.axes.erase(axis);
    const double peak = distribution_of(sweep, &Case::busbw_gbs).max();
    if (std::isfinite(peak)) tests[sweep_label(key, true)].push_back({peak, hosts});
  }
  if (tests.empty() || tests.size() > most_printed_sweeps) return false;
  Table table({"operation", "sweeps", "median", "highest", "lowest", "on"});
  for (const auto& [label, peaks] : tests) {
    const Distribution rates = distribution_of(peaks, &Peak::rate);
    table.add({label, peaks.size(), rate_cell(rates.median()), rate_cell(rates.max()),
               rate_cell(rates.min()), std::ranges::min(peaks, {}, &Peak::rate).hosts});
  }
  document.table(table);
  document.paragraph(
      "Rates are each sweep's peak bus bandwidth in GB/s; summary.csv has every size of every "
      "pair.");
  return true;
}

}  // namespace moebench
