#include "text/local_number.hpp"

#include <algorithm>
#include <array>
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
    while (std::any_of(separators.begin(), separators.end(), take)) {
      if (take_digits() != 3) return std::nullopt;
    }
  }
  if (text.find(group_mark) != std::string_view::npos) return std::nullopt;
  plain += text;
  std::replace(plain.begin(), plain.end(), decimal_mark, '.');
  return to_finite(plain);
}

}  // namespace moebench
