#include "base/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/blocks.hpp"

namespace moebench {

Distribution::Distribution(std::span<const double> values) : sorted_(values.begin(), values.end()) {
  std::erase_if(sorted_, [](double value) { return std::isnan(value); });
  std::sort(sorted_.begin(), sorted_.end());
}

double Distribution::mean() const {
  if (sorted_.empty()) return no_value;
  return std::accumulate(sorted_.begin(), sorted_.end(), 0.0) / static_cast<double>(size());
}

double Distribution::median() const {
  if (sorted_.empty()) return no_value;
  return (sorted_[(size() - 1) / 2] + sorted_[size() / 2]) / 2;
}

double Distribution::percentile(unsigned percent) const {
  if (sorted_.empty()) return no_value;
  return sorted_[std::clamp<std::size_t>(ceil_div(percent * size(), 100), 1, size()) - 1];
}

double Distribution::cv_percent() const {
  const double centre = mean();
  if (sorted_.empty() || centre == 0) return no_value;
  double squares = 0;
  for (const double value : sorted_) squares += (value - centre) * (value - centre);
  return 100 * std::sqrt(squares / static_cast<double>(size())) / centre;
}

Interval Distribution::median_interval() const {
  // The count of values below the true median is Binomial(n, 1/2): cut at most 2.5% off each tail.
  const auto n = static_cast<double>(size());
  double log_term = -n * std::numbers::ln2;
  double tail = std::exp(log_term);
  std::size_t rank = 0;
  while (tail <= 0.025) {
    ++rank;
    const auto k = static_cast<double>(rank);
    log_term += std::log((n - k + 1) / k);
    tail += std::exp(log_term);
  }
  if (rank == 0) return {};
  return {sorted_[rank - 1], sorted_[size() - rank]};
}

double geometric_mean(std::span<const double> values) {
  if (values.empty()) return no_value;
  double logs = 0;
  for (const double value : values) logs += std::log(value);
  return std::exp(logs / static_cast<double>(values.size()));
}

}  // namespace moebench
