#pragma once

#include <array>
#include <span>
#include <vector>

#include "base/names.hpp"
#include "base/statistics.hpp"

namespace moebench {

/// What a comparison needs of a case's times in one run.
struct Timing {
  /// The positive times; without any, the rest means nothing.
  std::size_t samples = 0;
  double median = no_value;
  /// The mean logarithm without outliers, which varies less than the median's, and its variance.
  double centre = 0;
  double variance = 0;
  /// The samples that are no outliers.
  double kept = 0;
  /// Which of its side's runs it is from.
  std::size_t run = 0;
};

Timing summarise_times(std::span<const double> times, std::size_t run = 0);
/// The median of their medians.
double median_of_runs(std::span<const Timing> runs);

/// A case in the base's runs and in the new ones: at least one of each.
using TimingPair = std::array<std::vector<Timing>, 2>;

enum class Change { slower, faster, same, too_noisy };

inline constexpr auto change_names =
    std::to_array<Name<Change>>({{Change::slower, "slower"},
                                 {Change::faster, "faster"},
                                 {Change::same, "same"},
                                 {Change::too_noisy, "too noisy"}});

struct Judgement {
  /// Of the sides' median_of_runs(), new over base.
  double ratio = no_value;
  /// It holds for all cases at once with 99% confidence. NaN where single values leave no way to
  /// tell.
  Interval interval;
  Change change = Change::too_noisy;
};

/// A judgement for each case. They are judged together, since each is a chance of a false alarm and
/// each tells something of the others' noise. To find a 10% slowdown in one of 200 cases 99 times
/// in 100, at 3% noise, takes 10 samples a side, and about 30 with skew, stalls or two speeds.
std::vector<Judgement> judge_timings(std::span<const TimingPair> cases, double tolerance_percent);

/// The chance that Fisher's F with these degrees of freedom is above `value`.
double f_tail(double value, double freedom, double other_freedom);
/// What the magnitude of Student's t exceeds with that chance.
double t_limit(double chance, double freedom);

/// An estimate of a variance, and its degrees of freedom.
struct Variance {
  double value = 0;
  double freedom = 0;
};

/// What the true variances behind some estimates have in common: their typical value, and how many
/// degrees of freedom it is worth to one of them, which is few if they differ much. This is the
/// empirical Bayes prior of the moderated t-test. Estimates of 0 are left out.
Variance common_variance(std::span<const Variance> estimates);

}  // namespace moebench
