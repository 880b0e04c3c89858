#include "kernels/series/reference.hpp"

#include <cmath>
#include <numbers>

namespace moebench {
namespace {

void realized_fused(std::span<const float> returns, std::span<double> out) {
  double bipower = 0;
  double fourth = 0;
  double down = 0;
  double up = 0;
  double previous = 0;
  for (const double r : returns) {
    bipower += std::abs(r * previous);
    fourth += r * r * r * r;
    down += r < 0 ? r * r : 0;
    up += r > 0 ? r * r : 0;
    previous = r;
  }
  out[realized::variance] = down + up;
  out[realized::bipower] = std::numbers::pi / 2 * bipower;
  out[realized::quarticity] = static_cast<double>(returns.size()) / 3 * fourth;
  out[realized::down] = down;
  out[realized::up] = up;
}

double mean_of(std::span<const float> values) {
  double sum = 0;
  for (const double value : values) sum += value;
  return sum / static_cast<double>(values.size());
}

void regression_stats(std::span<const float> x, std::span<const float> y, std::span<double> out) {
  const double mean_x = mean_of(x);
  const double mean_y = mean_of(y);
  double xx = 0;
  double xy = 0;
  double yy = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    xx += (x[i] - mean_x) * (x[i] - mean_x);
    xy += (x[i] - mean_x) * (y[i] - mean_y);
    yy += (y[i] - mean_y) * (y[i] - mean_y);
  }
  out[regression::mean_x] = mean_x;
  out[regression::mean_y] = mean_y;
  out[regression::xx] = xx;
  out[regression::xy] = xy;
  out[regression::yy] = yy;
}

double garch_nll(std::span<const float> returns, const GarchParameters& parameters) {
  const double mu = parameters.mu;
  const double omega = parameters.omega;
  const double alpha = parameters.alpha;
  const double beta = parameters.beta;
  const auto n = static_cast<double>(returns.size());
  double squares = 0;
  for (const double r : returns) squares += (r - mu) * (r - mu);
  double h = omega + (alpha + beta) * squares / n;
  double sum = n * std::log(2 * std::numbers::pi);
  for (const double r : returns) {
    const double e = r - mu;
    sum += std::log(h) + e * e / h;
    h = omega + alpha * e * e + beta * h;
  }
  return sum / 2;
}

void rolling_sumsq(std::span<const float> values, std::size_t window, std::span<double> out) {
  for (std::size_t i = 0; i < out.size(); ++i) {
    double sum = 0;
    for (const double value : values.subspan(i, window)) sum += value * value;
    out[i] = sum;
  }
}

}  // namespace

void reference_values(const SeriesProblem& problem, std::span<const float> input,
                      std::span<double> values) {
  const auto [count, length] = problem.shape;
  const std::size_t outputs = problem.outputs_per_series();
  for (std::size_t s = 0; s < count; ++s) {
    const auto x = input.subspan(s * length, length);
    const auto out = values.subspan(s * outputs, outputs);
    switch (problem.primitive) {
      case Primitive::realized_fused:
        realized_fused(x, out);
        break;
      case Primitive::regression_stats:
        regression_stats(x, input.subspan((count + s) * length, length), out);
        break;
      case Primitive::garch_nll:
        for (std::size_t p = 0; p < outputs; ++p) out[p] = garch_nll(x, problem.parameters[p]);
        break;
      case Primitive::rolling_sumsq:
        rolling_sumsq(x, problem.window, out);
        break;
    }
  }
}

std::vector<double> reference_values(const SeriesProblem& problem, std::span<const float> input) {
  std::vector<double> values(problem.shape.series * problem.outputs_per_series());
  reference_values(problem, input, values);
  return values;
}

}  // namespace moebench
