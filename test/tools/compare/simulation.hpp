#pragma once

#include <cstddef>

namespace moebench::test {

enum class Shape {
  normal,
  /// Exponential: a floor and a long tail.
  skewed,
  /// Normal, but one sample in twenty takes up to five times as long.
  spiky,
  /// Normal, but three samples in ten take half as long again.
  two_speeds,
};

/// Comparisons of made-up runs. Spreads are standard deviations, as shares of the time.
struct Scenario {
  std::size_t cases = 200;
  std::size_t samples = 10;
  Shape shape = Shape::normal;
  double noise = 0.03;
  /// Each case's noise is up to this factor more or less.
  double noise_range = 1;
  /// This many cases have five times the noise.
  std::size_t wild_cases = 0;
  /// On each side.
  std::size_t runs = 1;
  /// Between runs: of each case by itself, and of all cases of a run together.
  double case_spread = 0;
  double run_spread = 0;
};

struct Rates {
  /// The share of comparisons of equal sides in which any case is called slower or faster.
  double false_alarms = 0;
  /// The share in which a slowdown of 10% in one case is found.
  double found = 0;
  /// The share of equal cases that are called the same, rather than too noisy.
  double same = 0;
};

/// The same for the same arguments.
Rates simulate(const Scenario& scenario, std::size_t comparisons);

}  // namespace moebench::test
