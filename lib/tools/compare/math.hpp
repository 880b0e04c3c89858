#pragma once

#include <span>

namespace moebench {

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
