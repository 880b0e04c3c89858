#include "tools/import/printed.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/units.hpp"

namespace moebench {

std::optional<Printed> to_printed(std::string_view word) {
  if (word == "inf" || word == "nan" || word == "-nan") return Printed{};
  if (word.empty() || word[0] < '0' || word[0] > '9') return std::nullopt;
  const auto value = to_finite(word);
  if (!value) return std::nullopt;
  std::size_t point = word.size();
  std::size_t end = 0;
  for (; end < word.size() && word[end] != 'e' && word[end] != 'E'; ++end) {
    if (word[end] == '.') point = end;
  }
  const std::size_t decimals = point < end ? end - point - 1 : 0;
  constexpr std::array usual{0.5, 0.05, 0.005};
  if (end == word.size() && decimals < usual.size()) return Printed{*value, usual.at(decimals)};
  const double exponent = end < word.size() ? to_finite(word.substr(end + 1)).value_or(0) : 0;
  return Printed{*value, 0.5 * std::pow(10.0, exponent - static_cast<double>(decimals))};
}

Interval times_for(double bytes, Printed gigabytes_a_second) {
  const auto [least, most] = gigabytes_a_second.range();
  if (!(bytes > 0 && most > 0)) return {0, INFINITY};
  return {bytes / most / 1e3, least > 0 ? bytes / least / 1e3 : INFINITY};
}

double nearest_within(double time_us, Interval allowed) {
  if (time_us > allowed.low && time_us < allowed.high) return time_us;
  // At an end itself, a bandwidth could round either way.
  const double margin = std::min((allowed.high - allowed.low) / 4, std::abs(allowed.low) / 100);
  return time_us <= allowed.low ? allowed.low + margin : allowed.high - margin;
}

std::optional<Interval> overlap(Interval one, Interval other) {
  const Interval both{std::max(one.low, other.low), std::min(one.high, other.high)};
  return both.low <= both.high ? std::optional(both) : std::nullopt;
}

}  // namespace moebench
