#include "text/local_number.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include "base/strings.hpp"
#include "base/units.hpp"

namespace moebench {

std::optional<double> to_local_number(std::string_view text, char decimal_mark) {
  text = trim(text);
  std::string plain;
  const auto take = [&](std::string_view prefix) {
    if (!text.starts_with(prefix)) return false;
    text.remove_prefix(prefix.size());
    return true;
  };
  const auto take_digits = [&] {
    const std::size_t count = std::min(text.find_first_not_of("0123456789"), text.size());
    plain += text.substr(0, count);
    text.remove_prefix(count);
    return count;
  };
  if (take("-") || take("\u2212")) {
    plain += '-';
  } else if (take("+")) {
    plain += '+';
  }
  const char group_mark = decimal_mark == '.' ? ',' : '.';
  const std::array<std::string_view, 6> separators{
      std::string_view(&group_mark, 1), " ", "'", "\u00a0", "\u202f", "\u2019"};
  const bool leading_zero = text.starts_with('0');
  if (const std::size_t first = take_digits(); first >= 1 && first <= 3 && !leading_zero) {
    while (std::ranges::any_of(separators, take)) {
      if (take_digits() != 3) return std::nullopt;
    }
  }
  if (text.find(group_mark) != std::string_view::npos) return std::nullopt;
  plain += text;
  std::replace(plain.begin(), plain.end(), decimal_mark, '.');
  return to_finite(plain);
}

LocalNumber::LocalNumber(std::string_view cell)
    : text(cell),
      with_point(to_local_number(cell, '.')),
      with_comma(cell.find_first_of(".,") == std::string_view::npos ? with_point
                                                                    : to_local_number(cell, ',')) {}

void MarkEvidence::Range::add(double value) {
  least = std::min(least, value);
  most = std::max(most, value);
}

void MarkEvidence::add(const LocalNumber& number) {
  if (!number.with_point || !number.with_comma) {
    points_ |= number.with_point.has_value();
    commas_ |= number.with_comma.has_value();
  } else if (number.ambiguous()) {
    ambiguous_.add(std::min(std::abs(*number.with_point), std::abs(*number.with_comma)));
    trailing_zero_ |= number.text.ends_with('0');
  } else if (*number.with_point != 0) {
    whole_.add(std::abs(*number.with_point));
  }
}

char MarkEvidence::decimal_mark() const {
  if (points_ == commas_) return 0;
  return points_ ? '.' : ',';
}

bool MarkEvidence::suggests_thousands() const {
  // Whoever writes 1500 does not group digits.
  if (whole_.most == 0 || whole_.most >= 1000 || ambiguous_.most == 0) return false;
  const bool crosses_thousand = whole_.most >= 100 && whole_.most > 10 * ambiguous_.least;
  const bool apart = whole_.least < ambiguous_.least / 2 || whole_.most > 2 * ambiguous_.most;
  return crosses_thousand || (trailing_zero_ && apart);
}

}  // namespace moebench
