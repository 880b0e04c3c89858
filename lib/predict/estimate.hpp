#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/statistics.hpp"

namespace moebench {

/// The least and the most of something that was measured.
struct MeasuredSpan {
  double least = 0;
  double most = 0;
};

/// A predicted time, and a range that should hold 80% of measurements. NaN if there is none.
struct Estimate {
  double us = no_value;
  double low = no_value;
  double high = no_value;
  /// Each way in which it goes beyond what was measured.
  std::vector<std::string> extrapolation;

  /// Says so, and widens the range by 15% for each of the `steps`, of which five count at most.
  void extrapolate(std::string how, double steps = 1);
  /// The same if `value` is outside the span: "`subject` measured at 2 to 8 `unit`". A step is a
  /// doubling.
  void extrapolate(std::string_view subject, MeasuredSpan span, double value,
                   std::string_view unit);

  /// The ends add up too, since the parts of a layer tend to err together.
  Estimate operator+(const Estimate& other) const;
  Estimate operator*(double factor) const;
};

}  // namespace moebench
