#include "tools/import/nccl_row.hpp"

#include <algorithm>

#include "tools/import/harvest.hpp"

namespace moebench {
namespace {

/// The last word of a part, without the message that may stick to it, as in "-1NCCL version".
std::string_view without_message(std::string_view word) {
  if (word.starts_with("N/A")) return word.substr(0, 3);
  std::size_t end = std::min(word.find_first_not_of("0123456789.", 1), word.size());
  if (word.substr(end).starts_with("e+") || word.substr(end).starts_with("e-"))
    end = std::min(word.find_first_not_of("0123456789", end + 2), word.size());
  return word.substr(0, end);
}

std::optional<std::uint64_t> to_size(std::string_view word) {
  const auto value = is_digit(word[0]) ? to_integer(word) : std::nullopt;
  if (!value || *value > most_imported_bytes) return std::nullopt;
  return *value;
}

bool is_name(std::string_view word) {
  return word.size() <= 16 && is_letter(word[0]) &&
         std::all_of(word.begin(), word.end(), [](char c) { return is_letter(c) || is_digit(c); });
}

}  // namespace

std::optional<NcclLayout> NcclLayout::of(LogWords words) {
  if (words.size() < 11 || words[0] != "size" || words[1] != "count" || words[2] != "type")
    return std::nullopt;
  const auto first = std::find(words.begin(), words.end(), "algbw");
  if (words.end() - first < 7) return std::nullopt;
  const auto second = std::find(first + 4, words.end(), "algbw");
  if (second == words.end()) return std::nullopt;
  return NcclLayout{.has_redop = words[3] == "redop",
                    .has_root = std::find(words.begin(), first, "root") != first,
                    .counts_wrong = first[2] != "error",
                    .cpu_time = first[-1] == "cputime",
                    .half_columns = static_cast<std::size_t>(second - first)};
}

std::optional<NcclRow> NcclRow::start(LogWords words, const NcclLayout& layout) {
  if (words.size() < 3) return std::nullopt;
  const auto size = to_size(words[0]);
  const auto count = size ? to_size(words[1]) : std::nullopt;
  if (!size || !count || !is_name(words[2])) return std::nullopt;
  NcclRow row{.size_bytes = *size, .count = *count, .type = std::string(words[2])};
  words = words.subspan(3);
  // Some programs leave the reduction blank.
  if (!words.empty() && is_name(words[0])) {
    if (words[0] != "none") row.redop = words[0];
    words = words.subspan(1);
  }
  if (layout.has_root) {
    const auto root = words.empty() ? std::nullopt : to_integer(without_message(words[0]));
    if (!root || *root < -1 || *root > most_imported_ranks) return std::nullopt;
    row.root = static_cast<int>(*root);
    if (without_message(words[0]) != words[0]) return row;
    words = words.subspan(1);
  }
  row.resume(words, layout);
  return row;
}

bool NcclRow::resume(LogWords words, const NcclLayout& layout) {
  const std::size_t before = halves_read;
  for (; !whole() && words.size() >= layout.half_columns;
       words = words.subspan(layout.half_columns)) {
    const std::string_view last = without_message(words[layout.half_columns - 1]);
    const std::string_view check = layout.half_columns == 4 ? last : words[3];
    const auto time = to_printed(words[0]);
    const auto algbw = to_printed(words[1]);
    const auto busbw = to_printed(words[2]);
    const auto wrong = check == "N/A" ? Printed() : to_printed(check);
    if (!time || !algbw || !busbw || !wrong) break;
    halves.at(halves_read++) = {*time, *algbw, *busbw, wrong->value};
    if (last != words[layout.half_columns - 1]) break;
  }
  return halves_read > before;
}

}  // namespace moebench
