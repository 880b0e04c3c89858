#include "workload/layer_column.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

#include "base/strings.hpp"
#include "base/units.hpp"

namespace moebench {

std::optional<std::size_t> layer_name_rank(std::string_view name, bool asks_for_layer) {
  constexpr auto endings = std::to_array<std::string_view>(
      {"", "id", "idx", "index", "num", "number", "no", "nr", "ix", "ind", "i", "name", "ids"});
  constexpr auto doubtful = std::to_array<std::string_view>(
      {"layers", "lyr", "block", "blk", "moeblock", "depth", "l", "il"});
  // A count or a rate, as in "num_layer" and "tokens_per_layer", is not a layer's number.
  constexpr auto other_starts = std::to_array<std::string_view>({"n", "num", "total", "p"});
  if (name.find_first_of("0123456789") != std::string_view::npos) return std::nullopt;
  std::string letters = lower(name);
  std::erase_if(letters, [](char c) { return c < 'a' || c > 'z'; });
  std::optional<std::size_t> best;
  for (std::size_t i = 0; i < endings.size(); ++i) {
    if (!letters.ends_with(endings[i])) continue;
    const std::string stem = letters.substr(0, letters.size() - endings[i].size());
    if (stem == "layer") return i;
    if (stem.ends_with("layer") && !stem.ends_with("perlayer") &&
        std::ranges::count(other_starts, stem.substr(0, stem.size() - 5)) == 0) {
      return endings.size() + i;
    }
    if (asks_for_layer && std::ranges::count(doubtful, stem) > 0) best = 2 * endings.size() + i;
  }
  return best;
}

std::optional<std::int64_t> layer_number(std::string_view text) {
  constexpr std::string_view digits = "0123456789";
  if (const auto number = to_finite(text)) {
    if (*number != std::floor(*number) || std::abs(*number) > 0x1p53) return std::nullopt;
    return static_cast<std::int64_t>(*number);
  }
  const std::size_t first = text.find_first_of(digits);
  if (first == std::string_view::npos || std::isalpha(static_cast<unsigned char>(text[0])) == 0)
    return std::nullopt;
  return to_integer(text.substr(first, text.find_last_of(digits) + 1 - first));
}

}  // namespace moebench
