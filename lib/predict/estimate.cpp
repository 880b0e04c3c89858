#include "predict/estimate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace moebench {

void Estimate::extrapolate(std::string how, double steps) {
  const double wider = std::pow(1.15, std::min(steps, 5.0));
  low /= wider;
  high *= wider;
  extrapolation.push_back(std::move(how));
}

void Estimate::extrapolate(std::string_view subject, MeasuredSpan span, double value,
                           std::string_view unit) {
  const double times = std::max(span.least / value, value / span.most);
  if (times <= 1) return;
  const std::string measured =
      span.least == span.most ? fmt::format("{:.0f} {} only", span.most, unit)
                              : fmt::format("{:.0f} to {:.0f} {}", span.least, span.most, unit);
  extrapolate(fmt::format("{} measured at {}", subject, measured), std::log2(times));
}

Estimate Estimate::operator+(const Estimate& other) const {
  Estimate sum{us + other.us, low + other.low, high + other.high, extrapolation};
  for (const std::string& how : other.extrapolation) {
    if (std::ranges::count(extrapolation, how) == 0) sum.extrapolation.push_back(how);
  }
  return sum;
}

Estimate Estimate::operator*(double factor) const {
  return {us * factor, low * factor, high * factor, extrapolation};
}

}  // namespace moebench
