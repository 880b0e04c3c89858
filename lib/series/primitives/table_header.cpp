#include "series/primitives/table_header.hpp"

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/strings.hpp"
#include "text/local_number.hpp"

namespace moebench {

bool is_number(std::string_view cell) {
  return to_local_number(cell, '.') || to_local_number(cell, ',');
}

bool is_among(std::string_view cell, std::initializer_list<std::string_view> keys) {
  return std::ranges::find(keys, column_key(cell)) != keys.end();
}

namespace {

bool is_value(std::string_view cell) {
  return is_number(cell) || is_among(trim(cell), {"nan", "inf", "na", "n/a", "#n/a", "null"});
}

std::vector<std::string> cells_of(std::string line) {
  std::ranges::replace_if(line, [](char c) { return c == ';' || c == '\t' || c == '|'; }, ',');
  return split(line, ',');
}

/// Whether a line without quotes has a cell with a number, or with a word for a missing one.
bool is_data(const std::string& line) {
  const std::string_view text = trim(line);
  if (text.empty() || text.starts_with("# ")) return false;
  if (text.find_first_of("0123456789+-.") == 0 && is_value(text.substr(text.rfind(' ') + 1)))
    return true;
  const std::vector<std::string> cells = cells_of(line);
  const bool is_title = cells.size() == 2 && cells[1].starts_with(' ') &&
                        cells[0].find_first_of("0123456789") == std::string::npos;
  return !is_title && std::ranges::any_of(cells, is_value);
}

std::string letters_of(std::string_view text) {
  std::string letters = lower(text);
  std::erase_if(letters, [](unsigned char c) { return c < 128 && std::isalnum(c) == 0; });
  return letters;
}

std::size_t filled_cells(std::string line) {
  return static_cast<std::size_t>(std::ranges::count_if(
      cells_of(std::move(line)), [](const std::string& cell) { return !trim(cell).empty(); }));
}

/// Whether a line of words is rather a row with text in it than the header below a title.
bool continues(const std::string& above, const std::string& line) {
  const bool is_title =
      above.starts_with('#') || above.starts_with("sep=") || above.starts_with("```") ||
      (filled_cells(above) == 1 &&
       (std::ranges::count(trim(above), ' ') > 1 || above.find(':') != std::string::npos));
  return !is_title && filled_cells(above) == filled_cells(line);
}

/// The line that starts the last block of words above the first line of data.
struct LikelyHeader {
  std::string letters;
  bool one_column = true;

  LikelyHeader(std::string_view start, const std::vector<std::string>& names) {
    bool is_comment = true;
    std::string above;
    for (std::string line : split(start, '\n')) {
      std::erase(line, '"');
      if (is_data(line)) {
        one_column = is_value(line.substr(0, line.find_last_not_of(",; \t") + 1));
        return;
      }
      const bool is_named = names.size() == 1 && letters_of(line) == letters_of(names[0]);
      const bool is_row = continues(std::exchange(above, line), line) && !is_named;
      if (letters_of(line).empty() || is_row || (line.starts_with("# ") && !is_comment)) continue;
      letters = letters_of(line);
      is_comment = line.starts_with("# ");
    }
  }

  bool matches(std::span<const std::string> keys) const {
    const std::string joined = letters_of(join(keys, ""));
    if (joined.empty()) return false;
    // The reader leaves out a label before the names.
    if (keys.size() > 1) return letters.ends_with(joined);
    return one_column && letters == joined && !keys[0].ends_with(',') && !keys[0].ends_with(';');
  }
};

}  // namespace

std::unique_ptr<TableReader> open_table(const std::filesystem::path& path,
                                        const std::vector<std::string>& names) {
  LineReader lines(path, 16 * gib);
  const LikelyHeader likely(lines.ahead(64 * kib).substr(0, 64 * kib), names);
  const auto is_header = [&](std::span<const std::string> keys) {
    const auto is_key = [&](const std::string& name) {
      return std::ranges::find(keys, column_key(name)) != keys.end();
    };
    return (!names.empty() && std::ranges::all_of(names, is_key)) || likely.matches(keys);
  };
  return std::make_unique<TableReader>(std::move(lines), is_header,
                                       "a line of column names above the numbers");
}

}  // namespace moebench
