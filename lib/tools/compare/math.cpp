#include <algorithm>
#include <cmath>
#include <vector>

#include "base/statistics.hpp"
#include "tools/compare/statistics.hpp"

namespace moebench {
namespace {

/// The regularised incomplete beta function, by its continued fraction.
double incomplete_beta(double x, double a, double b) {
  if (x <= 0) return 0;
  if (x > (a + 1) / (a + b + 2)) return 1 - incomplete_beta(1 - x, b, a);
  const auto off_zero = [](double value) { return std::abs(value) < 1e-300 ? 1e-300 : value; };
  double fraction = 1;
  double above = 1;
  double below = 0;
  for (int term = 1; term < 1000; ++term) {
    const double m = std::floor(term / 2.0);
    const double part =
        x * (term % 2 == 0 ? m * (b - m) : -(a + m) * (a + b + m)) / ((a + term - 1) * (a + term));
    below = 1 / off_zero(1 + part * below);
    above = off_zero(1 + part / above);
    fraction *= above * below;
    if (std::abs(above * below - 1) < 1e-9) break;
  }
  const double log_beta = std::lgamma(a) + std::lgamma(b) - std::lgamma(a + b);
  return std::exp(a * std::log(x) + b * std::log1p(-x) - log_beta) / (a * fraction);
}

double digamma(double x) {
  if (x < 8) return digamma(x + 1) - 1 / x;
  return std::log(x) - 1 / (2 * x) - 1 / (12 * x * x) + 1 / (120 * x * x * x * x);
}

double trigamma(double x) {
  if (x < 8) return trigamma(x + 1) + 1 / (x * x);
  return 1 / x + 1 / (2 * x * x) + 1 / (6 * x * x * x) - 1 / (30 * x * x * x * x * x);
}

/// Where a falling function passes `value`, between two positive ends.
template <class Falling>
double solve(const Falling& falling, double value, double low, double high) {
  while (high > low * (1 + 1e-6)) {
    const double middle = std::sqrt(low * high);
    (falling(middle) > value ? low : high) = middle;
  }
  return high;
}

/// How far the mean logarithm of an estimate lies from that of the true variance.
double log_bias(double freedom) { return digamma(freedom / 2) - std::log(freedom / 2); }

}  // namespace

double f_tail(double value, double freedom, double other_freedom) {
  return incomplete_beta(other_freedom / (other_freedom + freedom * value), other_freedom / 2,
                         freedom / 2);
}

double t_limit(double chance, double freedom) {
  return solve([&](double t) { return f_tail(t * t, 1, freedom); }, chance, 1e-3, 1e12);
}

Variance common_variance(std::span<const Variance> estimates) {
  std::vector<double> logs;
  double by_chance = 0;
  double freedom = 0;
  for (const Variance& one : estimates) {
    if (one.value <= 0) continue;
    logs.push_back(std::log(one.value) - log_bias(one.freedom));
    by_chance += trigamma(one.freedom / 2);
    freedom += one.freedom;
  }
  const auto count = static_cast<double>(logs.size());
  if (count < 3) return {};
  // A few wild estimates must not hide what the rest share.
  const Distribution all(logs);
  const double deviation = (all.percentile(75) - all.percentile(25)) / 1.35;
  const double highest = all.median() + 3 * std::max(deviation, std::sqrt(by_chance / count));
  for (double& value : logs) value = std::min(value, highest);
  const double mean = Distribution(logs).mean();
  double scatter = 0;
  for (const double value : logs) scatter += std::pow(value - mean, 2) / (count - 1);
  // The scatter that chance does not explain is that of the true variances.
  const double worth = 2 * solve(trigamma, scatter - by_chance / count, 1e-3, 500);
  return {std::exp(mean + log_bias(worth)), std::min(worth, freedom * (count - 1) / count / 3)};
}

}  // namespace moebench
