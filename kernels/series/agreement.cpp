#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/series/reference.hpp"

namespace moebench {
namespace {

/// The size of the terms of statistic `index`, where they have both signs.
double term_size(const SeriesProblem& problem, std::span<const double> series, std::size_t index) {
  const auto n = static_cast<double>(problem.shape.length);
  if (problem.primitive == Primitive::garch_nll) return n;
  if (problem.primitive != Primitive::regression_stats) return 0;
  if (index == regression::mean_x) return std::sqrt(series[regression::xx] / n);
  if (index == regression::mean_y) return std::sqrt(series[regression::yy] / n);
  return index == regression::xy ? std::sqrt(series[regression::xx] * series[regression::yy]) : 0;
}

bool agrees(double expected, double found, double least_size) {
  return std::abs(found - expected) <= series_tolerance * std::max(std::abs(expected), least_size);
}

/// FP32 has no relative precision below its normal range, and only infinity above it.
bool window_agrees(double expected, float found) {
  using Limits = std::numeric_limits<float>;
  return agrees(expected, found, Limits::min() / series_tolerance) ||
         (found == Limits::infinity() && expected * (1 + series_tolerance) > Limits::max());
}

}  // namespace

std::optional<std::string> first_disagreement(const SeriesProblem& problem,
                                              std::span<const double> expected,
                                              const SeriesOutput& found) {
  const std::size_t outputs = problem.outputs_per_series();
  const auto describe = [&](std::size_t i, double value) {
    return fmt::format("series {}, element {}: expected {:.9g}, found {:.9g}", i / outputs,
                       i % outputs, expected[i], value);
  };
  const std::size_t count = found.statistics.size() + found.windows.size();
  if (count != expected.size())
    return fmt::format("expected {} values, found {}", expected.size(), count);
  for (std::size_t i = 0; i < found.windows.size(); ++i) {
    if (!window_agrees(expected[i], found.windows[i])) return describe(i, found.windows[i]);
  }
  for (std::size_t i = 0; i < found.statistics.size(); ++i) {
    const double terms = term_size(problem, expected.subspan(i - i % outputs), i % outputs);
    if (!agrees(expected[i], found.statistics[i], terms / 10))
      return describe(i, found.statistics[i]);
  }
  return std::nullopt;
}

void spoil(const SeriesOutput& output) {
  std::ranges::fill(output.statistics, std::numeric_limits<double>::quiet_NaN());
  std::ranges::fill(output.windows, std::numeric_limits<float>::quiet_NaN());
}

}  // namespace moebench
