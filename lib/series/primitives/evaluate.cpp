#include "series/primitives/evaluate.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/statistics.hpp"
#include "base/units.hpp"
#include "kernels/series/cpu_series.hpp"

namespace moebench {
namespace {

constexpr double largest_fp32 = std::numeric_limits<float>::max();

std::vector<float> as_fp32(const UserColumns& columns) {
  std::vector<float> input;
  for (std::size_t i = 0; i < columns.values.size(); ++i) {
    for (std::size_t row = 0; row < columns.lines.size(); ++row) {
      const double value = columns.values[i][row];
      if (std::abs(value) > largest_fp32) {
        throw InputError("{}: {} in column {} is too large for FP32; scale the column down",
                         columns.place(row), value, excerpt(columns.names[i]));
      }
      input.push_back(static_cast<float>(value));
    }
  }
  return input;
}

void require_length(const SeriesProblem& problem, const UserColumns& columns) {
  const bool rolling = problem.primitive == Primitive::rolling_sumsq;
  const std::size_t least = rolling ? problem.window : shortest_length(problem.primitive);
  if (problem.shape.length >= least) return;
  throw InputError(
      "{}: the series in column {} is too short: it has {} and {} needs {}; give more rows{}",
      columns.lines.empty() ? columns.file : columns.place(columns.lines.size() - 1),
      excerpt(columns.names[0]), counted(problem.shape.length, "value"),
      name_in(primitive_names, problem.primitive), least, rolling ? " or a smaller --window" : "");
}

void require_positive_variance(const GarchParameters& set, std::span<const float> returns,
                               const UserColumns& columns) {
  const auto square = [&](double r) { return (r - set.mu) * (r - set.mu); };
  double mean = 0;
  for (const float r : returns) mean += square(r) / static_cast<double>(returns.size());
  double variance = set.omega + set.alpha * mean + set.beta * mean;
  for (std::size_t row = 0; row < returns.size(); ++row) {
    if (variance < 1e-200 || variance > 1e200) {
      throw InputError("{}: --params make the variance {:.6g} at value {}{}", columns.place(row),
                       variance, row + 1,
                       variance > 1 ? ", and growing; give a beta below 1"
                                    : ", but it must be positive; give an omega above 0, and an "
                                      "alpha and a beta of 0 or more");
    }
    variance = set.omega + set.alpha * square(returns[row]) + set.beta * variance;
  }
}

std::vector<double> run_kernel(const SeriesProblem& problem, std::span<const float> input) {
  std::vector<double> statistics(problem.statistics_count());
  std::vector<float> windows(problem.windows_count());
  ThreadPool pool(1);
  run_on_cpu(problem, input, {statistics, windows}, pool);
  statistics.insert(statistics.end(), windows.begin(), windows.end());
  return statistics;
}

/// The kernel's sums are FP32, so those beyond its range are taken again in other units.
std::string rolling_text(const SeriesProblem& problem, std::span<const float> input) {
  std::vector<double> sums = run_kernel(problem, input);
  for (const float scale : {0x1p-80F, 0x1p90F}) {
    const auto beyond = [&](double sum) { return scale < 1 ? std::isinf(sum) : sum < 0x1p-100; };
    if (std::ranges::none_of(sums, beyond)) continue;
    std::vector<float> scaled(input.begin(), input.end());
    for (float& value : scaled) value *= scale;
    const std::vector<double> again = run_kernel(problem, scaled);
    for (std::size_t i = 0; i < sums.size(); ++i) {
      if (beyond(sums[i])) sums[i] = again[i] / scale / scale;
    }
  }
  std::string text;
  for (const double sum : sums) text += fmt::format("{:.8g}\n", sum);
  return text;
}

using Named = std::vector<std::pair<std::string_view, double>>;

Named regression_values(std::span<const double> sums) {
  const double slope =
      sums[regression::xx] > 0 ? sums[regression::xy] / sums[regression::xx] : no_value;
  const double residual = sums[regression::yy] - slope * sums[regression::xy];
  return {{"mean_x", sums[regression::mean_x]},
          {"mean_y", sums[regression::mean_y]},
          {"Sxx", sums[regression::xx]},
          {"Sxy", sums[regression::xy]},
          {"Syy", sums[regression::yy]},
          {"intercept", sums[regression::mean_y] - slope * sums[regression::mean_x]},
          {"slope", slope},
          {"residual_sum", residual < 0 ? 0 : residual}};
}

/// FP32 keeps seven digits, which a column of time stamps, say, spends on what its rows share.
void note_lost_digits(const UserColumns& columns, std::vector<std::string>& notes) {
  for (std::size_t i = 0; i < columns.values.size(); ++i) {
    const auto [low, high] = std::ranges::minmax(columns.values[i]);
    if (low == high && i == 0)
      notes.push_back(fmt::format("column {} is constant, so there is no line", columns.names[i]));
    if (low == high || high - low > 1e-3 * std::abs(high)) continue;
    notes.push_back(fmt::format(
        "column {} varies only in its last digits, which FP32 rounds; subtract {} from it",
        columns.names[i], low));
  }
}

}  // namespace

GarchParameters parse_garch_parameters(std::string_view text) {
  const std::vector<std::string> parts = split(text, ',');
  std::vector<float> values;
  for (const std::string& part : parts) {
    const std::optional<double> value = to_finite(trim(part));
    if (value && std::abs(*value) <= largest_fp32) values.push_back(static_cast<float>(*value));
  }
  if (parts.size() != 4 || values.size() != 4) {
    throw InputError(
        "--params: '{}' is not four numbers; give mu,omega,alpha,beta, as in "
        "0,0.01,0.1,0.85",
        excerpt(text));
  }
  return {values[0], values[1], values[2], values[3]};
}

Evaluation evaluate(SeriesProblem problem, const UserColumns& columns) {
  problem.shape = {1, columns.lines.size()};
  require_length(problem, columns);
  const std::vector<float> input = as_fp32(columns);
  Evaluation result;
  if (problem.primitive == Primitive::rolling_sumsq) return {rolling_text(problem, input)};
  if (problem.primitive == Primitive::garch_nll)
    require_positive_variance(problem.parameters.at(0), input, columns);
  const std::vector<double> sums = run_kernel(problem, input);
  Named values{{"nll", sums[0]}};
  if (problem.primitive == Primitive::realized_fused) {
    values = {{"RV", sums[realized::variance]},
              {"BV", sums[realized::bipower]},
              {"RQ", sums[realized::quarticity]},
              {"RS_down", sums[realized::down]},
              {"RS_up", sums[realized::up]}};
  } else if (problem.primitive == Primitive::regression_stats) {
    values = regression_values(sums);
    note_lost_digits(columns, result.notes);
  }
  result.text = fmt::format("n {}\n", problem.shape.length);
  for (const auto& [name, value] : values) result.text += fmt::format("{} {:.10g}\n", name, value);
  return result;
}

}  // namespace moebench
