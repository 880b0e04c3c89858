#include <algorithm>
#include <cctype>

#include "tools/import/logs/nccl/test.hpp"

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
  return word.size() <= 16 && !is_digit(word[0]) &&
         std::ranges::all_of(word, [](unsigned char c) { return std::isalnum(c) != 0; });
}

}  // namespace

std::optional<NcclLayout> layout_of_header(LogWords words) {
  if (words.size() < 7 || words[2] != "type") return std::nullopt;
  const bool oldest = words[0] == "bytes" && words[1] == "N";
  if (!oldest && (words[0] != "size" || words[1] != "count")) return std::nullopt;
  const auto first = std::find(words.begin(), words.end(), "algbw");
  if (words.end() - first < 3) return std::nullopt;
  const auto second = std::find(first + 3, words.end(), "algbw");
  const bool both = second != words.end();
  return NcclLayout{.has_redop = words[3] == "redop" || words[3] == "op",
                    .has_root = std::find(words.begin(), first, "root") != first,
                    .counts_wrong = !oldest && first[2] != "error",
                    .cpu_time = first[-1] == "cputime",
                    .time_unit_us = oldest ? 1e3 : 1,
                    .half_columns = both ? std::max<std::size_t>(second - first, 4) : 4,
                    .halves = both ? 2U : 1U};
}

bool starts_like_row(LogWords words) {
  return words.size() >= 3 && to_size(words[0]) && to_size(words[1]) && is_name(words[2]);
}

std::optional<NcclLayout> layout_of_row(LogWords words) {
  if (words.size() < 11 || !starts_like_row(words)) return std::nullopt;
  const LogWords figures = words.subspan(is_name(words[3]) ? 4 : 3);
  const bool has_root = figures.size() % 2 == 1;
  const NcclLayout layout{
      .has_root = has_root,
      .counts_wrong = has_root && is_name(words[3]) && figures[4].find('e') == std::string::npos,
      .half_columns = figures.size() < 16 ? 4U : 8U};
  const auto row = start_row(words, layout);
  if (!row || row->halves_read < 2) return std::nullopt;
  // Nothing but the figures says that these are nccl-tests' columns, in its units. Old tests
  // counted as little as half of the size.
  const NcclHalf& half = row->halves[0];
  const double rate = static_cast<double>(row->size_bytes) / half.time_us.value / 1e3;
  const Interval algbw = half.algbw.range();
  return rate > algbw.low / 1.1 && rate < algbw.high * 2.1 ? std::optional(layout) : std::nullopt;
}

std::optional<NcclRow> start_row(LogWords words, const NcclLayout& layout) {
  if (!starts_like_row(words)) return std::nullopt;
  NcclRow row{.size_bytes = to_size(words[0]).value_or(0),
              .count = to_size(words[1]).value_or(0),
              .type = std::string(words[2])};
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
  resume_row(row, words, layout);
  return row;
}

bool resume_row(NcclRow& row, LogWords words, const NcclLayout& layout) {
  const std::size_t before = row.halves_read;
  for (; row.halves_read < layout.halves && words.size() >= layout.half_columns;
       words = words.subspan(layout.half_columns)) {
    const std::string_view last = without_message(words[layout.half_columns - 1]);
    const std::string_view check = layout.half_columns == 4 ? last : words[3];
    const auto time = to_printed(words[0]);
    const auto algbw = to_printed(words[1]);
    const auto busbw = to_printed(words[2]);
    const auto wrong = check == "N/A" ? Printed() : to_printed(check);
    if (!time || !algbw || !busbw || !wrong) break;
    const Printed time_us{time->value * layout.time_unit_us, time->slack * layout.time_unit_us};
    row.halves.at(row.halves_read++) = {time_us, *algbw, *busbw, wrong->value};
    if (last != words[layout.half_columns - 1]) break;
  }
  return row.halves_read > before;
}

}  // namespace moebench
