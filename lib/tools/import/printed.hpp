#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/statistics.hpp"

namespace moebench {

/// A number of a log, which stands for all that would have been printed the same.
struct Printed {
  double value = no_value;
  /// Half a unit of its last digit.
  double slack = 0;

  Interval range() const { return {value - slack, value + slack}; }
};

/// Takes what printf makes of a number that is not negative, "inf" and "-nan" included.
std::optional<Printed> to_printed(std::string_view word);

/// The times in which `bytes` give the printed GB/s; all times if that is no number.
Interval times_for(double bytes, Printed gigabytes_a_second);

/// The time nearest to `time_us` that lies in the interval, clear of its ends.
double nearest_within(double time_us, Interval allowed);

/// Nothing if they do not meet.
std::optional<Interval> overlap(Interval one, Interval other);

}  // namespace moebench
