#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "kernels/series/problem.hpp"

// The Highway kernels, each for one thread and one stretch of one series.

namespace moebench::tuned {

struct RealizedSums {
  double bipower = 0;
  double fourth = 0;
  double down = 0;
  double up = 0;

  void add(const RealizedSums& more);
};

/// `previous` is the return before the first, or 0. `index` is the first one's in the whole input.
RealizedSums realized_sums(std::span<const float> returns, float previous, std::size_t index);

/// Means, and sums of products about them.
struct Moments {
  double count = 0;
  double mean_x = 0;
  double mean_y = 0;
  double xx = 0;
  double xy = 0;
  double yy = 0;

  void add(const Moments& more);
};

/// Of at least one pair.
Moments moments(std::span<const float> x, std::span<const float> y);

/// Parameter sets as columns, each in units that bring its omega near 2^-11. No variance is less
/// than omega, so a product of eight cannot underflow in FP32.
struct GarchTable {
  explicit GarchTable(std::span<const GarchParameters> parameters);

  std::size_t sets;
  /// `scale` is the power of two that multiplies the returns. All are padded to whole vectors.
  std::vector<double> scale, log_scale, mu, omega, alpha, beta;
  /// Whether FP32 is precise enough for all of them.
  bool suits_fp32 = true;
};

/// How many parameter sets garch_likelihoods() takes at the cost of one.
std::size_t garch_group_size();

/// The likelihoods of a whole series at the sets from `first` on. `of_returns` has it as x.
void garch_likelihoods(std::span<const float> returns, const Moments& of_returns,
                       const GarchTable& table, std::size_t first, std::span<double> likelihoods);

/// Reads sums.size() + window - 1 values. `stream` says that the sums will not stay in cache; call
/// finish_rolling_sums() before another thread reads them.
void rolling_sums(const float* values, std::size_t window, std::span<float> sums, bool stream);
void finish_rolling_sums();

}  // namespace moebench::tuned
