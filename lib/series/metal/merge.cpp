#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "series/metal/plan.hpp"

namespace moebench::metal {
namespace {

/// Adds up rows as long as `totals`.
void add_rows(std::span<const float> rows, std::span<double> totals) {
  for (std::size_t first = 0; first < rows.size(); first += totals.size()) {
    for (std::size_t i = 0; i < totals.size(); ++i) totals[i] += rows[first + i];
  }
}

void merge_realized(double length, std::span<const float> partials, std::span<double> out) {
  std::array<double, shader::realized_sums> sums{};
  add_rows(partials, sums);
  out[realized::variance] = sums[shader::sum_down] + sums[shader::sum_up];
  out[realized::bipower] = std::numbers::pi / 2 * sums[shader::sum_adjacent];
  out[realized::quarticity] = length / 3 * sums[shader::sum_fourth];
  out[realized::down] = sums[shader::sum_down];
  out[realized::up] = sums[shader::sum_up];
}

void merge_garch(double length, std::span<const float> partials, std::span<double> out) {
  std::fill(out.begin(), out.end(), length * std::log(2 * std::numbers::pi));
  add_rows(partials, out);
  for (double& likelihood : out) likelihood /= 2;
}

/// Each piece is centred on its own means, then moved to those of all so far (Chan's update).
void merge_regression(const shader::Cut& cut, std::span<const float> x, std::span<const float> y,
                      std::span<const float> partials, std::span<double> out) {
  std::fill(out.begin(), out.end(), 0);
  for (std::size_t piece = 0; piece < cut.pieces; ++piece) {
    const auto sum = [&](shader::RegressionSum which) {
      const std::size_t pair = 2 * (piece * shader::regression_sums + which);
      return static_cast<double>(partials[pair]) + partials[pair + 1];
    };
    const std::size_t first = piece * cut.piece_length;
    const auto before = static_cast<double>(first);
    const auto count = std::min<double>(cut.piece_length, cut.length - before);
    const double shift_x = sum(shader::sum_x) / count;
    const double shift_y = sum(shader::sum_y) / count;
    const double gap_x = x[first] - out[regression::mean_x] + shift_x;
    const double gap_y = y[first] - out[regression::mean_y] + shift_y;
    const double share = count / (before + count);
    const double weight = before * share;
    out[regression::mean_x] += share * gap_x;
    out[regression::mean_y] += share * gap_y;
    out[regression::xx] += sum(shader::sum_xx) - count * shift_x * shift_x + weight * gap_x * gap_x;
    out[regression::xy] += sum(shader::sum_xy) - count * shift_x * shift_y + weight * gap_x * gap_y;
    out[regression::yy] += sum(shader::sum_yy) - count * shift_y * shift_y + weight * gap_y * gap_y;
  }
}

}  // namespace

void merge_pieces(const SeriesProblem& problem, const shader::Cut& cut,
                  std::span<const float> input, std::span<const float> partials,
                  std::span<double> statistics) {
  if (problem.primitive == Primitive::rolling_sumsq) return;
  const auto [series, length] = problem.shape;
  const std::size_t floats = partials.size() / series;
  const std::size_t outputs = problem.outputs_per_series();
  for (std::size_t s = 0; s < series; ++s) {
    const auto own = partials.subspan(s * floats, floats);
    const auto out = statistics.subspan(s * outputs, outputs);
    if (problem.primitive == Primitive::realized_fused) {
      merge_realized(cut.length, own, out);
    } else if (problem.primitive == Primitive::garch_nll) {
      merge_garch(cut.length, own, out);
    } else {
      merge_regression(cut, input.subspan(s * length), input.subspan((series + s) * length), own,
                       out);
    }
  }
}

}  // namespace moebench::metal
