#include "base/units.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <utility>

#include "base/error.hpp"
#include "base/strings.hpp"

namespace moebench {
namespace {

template <class Number>
std::optional<Number> read_whole(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

#ifndef __cpp_lib_to_chars
/// Apple's libc++ has from_chars for integers only. The programs never leave the "C" locale.
template <>
std::optional<double> read_whole(std::string_view text) {
  if (text.starts_with('+') || text.find_first_not_of("0123456789.eE+-") != std::string_view::npos)
    return std::nullopt;
  const std::string terminated(text);
  char* end = nullptr;
  errno = 0;
  const double value = std::strtod(terminated.c_str(), &end);
  const bool out_of_range = errno == ERANGE && (value == 0 || std::isinf(value));
  if (out_of_range || *end != '\0') return std::nullopt;
  return value;
}
#endif

template <class Number>
std::optional<Number> to_number(std::string_view text) {
  text = trim(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  if (text.empty()) return std::nullopt;
  return read_whole<Number>(text);
}

/// "250 ms" as "250" and "ms".
std::pair<std::string_view, std::string_view> split_unit(std::string_view text) {
  text = trim(text);
  const std::size_t last = text.find_last_of("0123456789.");
  const std::size_t end = last == std::string_view::npos ? 0 : last + 1;
  return {text.substr(0, end), trim(text.substr(end))};
}

std::optional<unsigned> shift_of(std::string_view unit) {
  const std::string suffix = lower(unit);
  if (suffix.empty() || suffix == "b") return 0;
  const std::size_t power = std::string_view("kmg").find(suffix[0]);
  const std::string rest = suffix.substr(1);
  if (power == std::string_view::npos || !(rest.empty() || rest == "b" || rest == "ib")) {
    return std::nullopt;
  }
  return static_cast<unsigned>(10 * (power + 1));
}

}  // namespace

std::optional<std::int64_t> to_integer(std::string_view text) {
  return to_number<std::int64_t>(text);
}

std::optional<double> to_finite(std::string_view text) {
  const auto value = to_number<double>(text);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

std::uint64_t parse_count(std::string_view text, std::string_view what, std::uint64_t least,
                          std::uint64_t most) {
  const auto [digits, unit] = split_unit(text);
  const auto value = to_number<std::uint64_t>(digits);
  const auto shift = shift_of(unit);
  if (!value || !shift || *value > (most >> *shift) || (*value << *shift) < least) {
    throw InputError("{}: '{}' is not a whole number from {} to {}", what, excerpt(text), least,
                     most);
  }
  return *value << *shift;
}

std::vector<std::uint64_t> parse_counts(std::string_view text, std::string_view what,
                                        std::uint64_t least, std::uint64_t most) {
  std::vector<std::uint64_t> counts;
  for (const std::string& item : split(text, ',')) {
    const std::size_t colon = item.find(':');
    const bool range = colon != std::string::npos;
    const std::uint64_t first = parse_count(
        item.substr(0, colon), what, range ? std::max<std::uint64_t>(least, 1) : least, most);
    const std::uint64_t last =
        range ? parse_count(item.substr(colon + 1), what, least, most) : first;
    if (last < first) {
      throw InputError("{}: the range '{}' is reversed; write the smaller end first, as {}:{}",
                       what, excerpt(item), item.substr(colon + 1), item.substr(0, colon));
    }
    for (std::uint64_t count = first;; count *= 2) {
      if (std::find(counts.begin(), counts.end(), count) == counts.end()) counts.push_back(count);
      if (count == 0 || count > last / 2) break;
    }
  }
  return counts;
}

double parse_seconds(std::string_view text, std::string_view what) {
  constexpr std::array<std::pair<std::string_view, double>, 6> units{
      {{"", 1}, {"s", 1}, {"ms", 1e-3}, {"m", 60}, {"min", 60}, {"h", 3600}}};
  constexpr double year = 365 * 86400.0;
  const auto [digits, unit] = split_unit(text);
  const double value = to_finite(digits).value_or(0);
  for (const auto& [name, seconds] : units) {
    if (name == unit && value > 0 && value * seconds <= year) return value * seconds;
  }
  throw InputError("{}: '{}' is not a positive time of up to a year, such as 0.25, 250ms or 5m",
                   what, excerpt(text));
}

double parse_rate(std::string_view text, std::string_view what) {
  constexpr std::array<std::pair<std::string_view, double>, 3> prefixes{
      {{"M", 1e6}, {"G", 1e9}, {"T", 1e12}}};
  constexpr std::array<std::pair<std::string_view, double>, 5> units{
      {{"B/s", 1}, {"Bps", 1}, {"b/s", 0.125}, {"bps", 0.125}, {"bit/s", 0.125}}};
  const auto [digits, unit] = split_unit(text);
  const double value = to_finite(digits).value_or(0);
  for (const auto& [prefix, factor] : prefixes) {
    for (const auto& [name, bytes] : units) {
      const double rate = value * factor * bytes;
      if (unit.starts_with(prefix) && unit.substr(1) == name && rate >= 1 && std::isfinite(rate)) {
        return rate;
      }
    }
  }
  throw InputError("{}: '{}' is not a positive rate with a unit, such as 200GB/s or 400Gb/s", what,
                   excerpt(text));
}

std::string format_bytes(std::size_t bytes) {
  constexpr std::array<std::string_view, 7> units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; value >= 1024; ++unit) value /= 1024;
  return fmt::format("{:.{}f} {}", value, value == std::floor(value) ? 0 : 1, units.at(unit));
}

std::string format_us(double microseconds) {
  if (microseconds < 999.5) return fmt::format("{:.3g} us", microseconds);
  if (microseconds < 999.5e3) return fmt::format("{:.3g} ms", microseconds / 1e3);
  return fmt::format("{:.2f} s", microseconds / 1e6);
}

}  // namespace moebench
