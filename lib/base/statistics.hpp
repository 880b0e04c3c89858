#pragma once

#include <cstddef>
#include <limits>
#include <span>
#include <vector>

namespace moebench {

inline constexpr double no_value = std::numeric_limits<double>::quiet_NaN();

struct Interval {
  double low = no_value;
  double high = no_value;
};

/// Order statistics of some values. NaNs are left out, and with nothing left every figure is NaN.
class Distribution {
 public:
  explicit Distribution(std::span<const double> values);

  std::size_t size() const { return sorted_.size(); }
  double min() const { return percentile(0); }
  double max() const { return percentile(100); }
  double mean() const;
  /// Of an even count, the mean of the middle two.
  double median() const;
  /// Nearest rank.
  double percentile(unsigned percent) const;
  /// Population deviation over the mean.
  double cv_percent() const;
  /// The median's 95% interval, which assumes no distribution. NaN below 6 values.
  Interval median_interval() const;

 private:
  std::vector<double> sorted_;
};

double geometric_mean(std::span<const double> values);

}  // namespace moebench
