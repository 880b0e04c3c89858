#pragma once

#include <chrono>

namespace moebench {

/// Seconds on the host's monotonic clock.
inline double now_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

template <class Action>
double seconds_for(const Action& action) {
  const double start = now_seconds();
  action();
  return now_seconds() - start;
}

}  // namespace moebench
