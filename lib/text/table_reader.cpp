#include "text/table_reader.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/strings.hpp"
#include "base/units.hpp"

namespace moebench {
namespace {

constexpr std::size_t most_title_lines = 200;
constexpr std::size_t most_lines_in_row = 100;

/// Also drops the no-break spaces that come with text pasted from a page.
std::string_view strip(std::string_view text) {
  constexpr std::string_view no_break = "\u00a0";
  const auto is_plain = [](char c) { return c > ' ' && c < '\x7f'; };
  if (text.empty() || (is_plain(text.front()) && is_plain(text.back()))) return text;
  for (text = trim(text); text.starts_with(no_break);) text = trim(text.substr(no_break.size()));
  while (text.ends_with(no_break)) text = trim(text.substr(0, text.size() - no_break.size()));
  return text;
}

/// Whether a row's only cell is a remark, rather than data with the wrong separator or cut short.
bool is_note(std::string_view cell, bool after_blank) {
  const bool is_prose = cell.find(' ') != std::string_view::npos &&
                        cell.find_first_of(";|\t") == std::string_view::npos &&
                        cell.find_first_of("0123456789+-") != 0;
  return cell.starts_with('#') || (after_blank && is_prose);
}

}  // namespace

std::string column_key(std::string_view name) {
  // Files that were joined end to end keep their byte-order marks.
  if (name.starts_with("\ufeff")) name.remove_prefix(3);
  std::string key = lower(name);
  std::erase_if(key, [](char c) { return c == ' ' || c == '_' || c == '-' || c == '\n'; });
  return key;
}

TableReader::TableReader(LineReader lines, const IsHeader& is_header, std::string_view wanted)
    : lines_(std::move(lines)) {
  if (trim(lines_.ahead(1)).empty()) {
    throw InputError("{} is empty; check that it is the right file", lines_.name());
  }
  // A title can hold the names of columns, so a few more lines are tried after the first match.
  std::string_view text = lines_.ahead(4 * mib);
  std::size_t tries = most_title_lines;
  for (std::size_t line = lines_.line() + 1; !text.empty() && tries > 0; ++line) {
    const std::string_view row = take_line(text);
    if (trim(row).empty()) continue;
    --tries;
    // NumPy writes the header as a comment.
    if (!try_header(row.substr(row.starts_with("# ") ? 2 : 0), is_header)) continue;
    line_ = line;
    tries = std::min<std::size_t>(tries, 20);
  }
  if (names_.empty()) {
    throw InputError("{}, line 1: found no header row; it needs {}", lines_.name(), wanted);
  }
  while (lines_.line() < line_) lines_.next();
  std::set<std::string_view> seen;
  for (const std::string& key : keys_) {
    if (key.empty() || seen.insert(key).second) continue;
    throw InputError("{}, line {}: two columns are named '{}'; rename or remove one", lines_.name(),
                     line_, excerpt(key));
  }
  sample_numbers();
}

bool TableReader::try_header(std::string_view text, const IsHeader& is_header) {
  // Any sentence splits at spaces, so they count only where no other separator gives a header.
  const auto merit = [](char separator, std::size_t columns) {
    return std::pair(separator != ' ' && columns > 0, columns);
  };
  bool better = false;
  // Tab comes first so that it, and not the comma, ends up as the separator of a single column.
  for (const char separator : {'\t', ',', ';', '|', ' '}) {
    if (!split(text, separator)) continue;
    // NIST's files put a label before the names, as in "Data:  y  x".
    if (separator == ' ' && cells_.size() > 1 && cells_[0].ends_with(':'))
      cells_.erase(cells_.begin());
    std::vector<std::string> keys(filled_cells());
    if (merit(separator, keys.size()) <= merit(separator_, keys_.size())) continue;
    for (std::size_t i = 0; i < keys.size(); ++i) keys[i] = column_key(cells_[i]);
    if (!is_header(keys)) continue;
    separator_ = separator;
    names_.assign(cells_.begin(), cells_.end());
    names_.resize(keys.size());
    keys_ = std::move(keys);
    better = true;
  }
  return better;
}

// "1,234" can be read two ways, so the first rows are searched for numbers that cannot.
void TableReader::sample_numbers() {
  std::map<std::string_view, std::size_t> stems;
  for (const std::string_view key : keys_) {
    const std::string_view stem = key.substr(0, key.find_last_not_of("0123456789") + 1);
    quantity_of_.push_back(stems.emplace(key.empty() ? " " : stem, stems.size()).first->second);
  }
  quantities_.resize(stems.size());
  constexpr std::size_t sample_bytes = 256 * kib;
  std::string_view sample = lines_.ahead(sample_bytes);
  if (sample.size() >= sample_bytes) sample = sample.substr(0, sample.rfind('\n', sample_bytes));
  MarkEvidence all;
  while (!sample.empty()) {
    const std::string_view row = take_line(sample);
    if (row.starts_with('#') || !split(row, separator_) || repeats_header()) continue;
    for (std::size_t column = 0; column < cells_.size(); ++column) {
      const LocalNumber cell(cells_[column]);
      all.add(cell);
      quantity(column).evidence.add(cell);
    }
  }
  decimal_mark_ = all.decimal_mark();
}

TableReader::Quantity& TableReader::quantity(std::size_t column) const {
  return quantities_[quantity_of_[std::min(column, quantity_of_.size() - 1)]];
}

std::size_t TableReader::filled_cells() const {
  std::size_t count = cells_.size();
  while (count > 0 && cells_[count - 1].empty()) --count;
  return count;
}

bool TableReader::split(std::string_view record, char separator) {
  cells_.clear();
  unquoted_.clear();
  // The cells point into it, so it must not move.
  unquoted_.reserve(record.size());
  if (separator == ' ') record = trim(record);
  for (std::size_t at = 0; at <= record.size(); ++at) {
    while (at < record.size() && record[at] == ' ') ++at;
    const std::size_t start = unquoted_.size();
    const bool quoted = at < record.size() && record[at] == '"';
    while (quoted && at < record.size() && record[at] == '"') {
      const std::size_t close = record.find('"', at + 1);
      if (close == std::string_view::npos) return false;
      unquoted_ += record.substr(at + 1, close - at - 1);
      at = close + 1;
      if (at < record.size() && record[at] == '"') unquoted_ += '"';
    }
    const std::size_t first = at;
    while (at < record.size() && record[at] != separator) ++at;
    const std::string_view bare = record.substr(first, at - first);
    if (quoted) unquoted_ += bare;
    cells_.push_back(strip(quoted ? std::string_view(unquoted_).substr(start) : bare));
  }
  return true;
}

void TableReader::split_row(std::string_view first_line) {
  if (split(first_line, separator_)) return;
  for (record_ = first_line; lines_.line() - line_ < most_lines_in_row;) {
    const auto more = lines_.next();
    if (!more) break;
    record_.append("\n").append(*more);
    if (split(record_, separator_)) return;
  }
  throw InputError("{}, line {}: a quote is never closed; close or remove it", lines_.name(),
                   line_);
}

bool TableReader::repeats_header() const {
  // Most rows start with a digit, and are settled without making a key.
  const auto same = [](const std::string& key, std::string_view cell) {
    const bool digit = !cell.empty() && cell[0] >= '0' && cell[0] <= '9';
    return digit ? cell == key : column_key(cell) == key;
  };
  return cells_.size() >= keys_.size() &&
         std::equal(keys_.begin(), keys_.end(), cells_.begin(), same);
}

bool TableReader::next() {
  bool after_blank = false;
  while (const auto text = lines_.next()) {
    line_ = lines_.line();
    if (text->starts_with("# ") || text->starts_with("```") || *text == "\x1a") continue;
    split_row(*text);
    const std::size_t filled = filled_cells();
    after_blank |= filled == 0;
    if (filled == 0 || repeats_header()) continue;
    if (filled == 1 && names_.size() > 1 && is_note(cells_[0], after_blank)) continue;
    if (cells_.size() < names_.size() || (filled > names_.size() && !extra_cells_)) {
      throw InputError(
          "{}, line {}: the row has {} but the header has {}; look for a missing or "
          "extra separator",
          lines_.name(), line_, counted(cells_.size(), "cell"), names_.size());
    }
    return true;
  }
  return false;
}

std::optional<std::size_t> TableReader::find(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) {
    const auto found = std::ranges::find(keys_, column_key(name));
    if (found != keys_.end()) return found - keys_.begin();
  }
  return std::nullopt;
}

InputError TableReader::bad_cell(std::size_t column, std::string_view problem) const {
  return InputError("{}, line {}: '{}' in column {} {}", lines_.name(), line_,
                    excerpt(text(column)), excerpt(names_[column]), problem);
}

char TableReader::decimal_mark(const MarkEvidence& evidence, char seen, bool whole) const {
  if (evidence.decimal_mark() != 0) return evidence.decimal_mark();
  if (decimal_mark_ != 0) return decimal_mark_;
  // Commas between cells go with decimal points, and semicolons with decimal commas.
  const char usual = separator_ == ';' ? ',' : '.';
  if (separator_ == ',' && seen == ',') return usual;
  if (seen == usual && !evidence.suggests_thousands()) return usual;
  if (!whole) return 0;
  return seen == '.' ? ',' : '.';
}

double TableReader::read_number(std::size_t column, bool whole) const {
  const LocalNumber cell(text(column));
  if (!cell.with_point && !cell.with_comma) throw bad_cell(column, "is not a number; correct it");
  auto& [evidence, first] = quantity(column);
  evidence.add(cell);
  // A row past the sample can overturn how the earlier ones were read.
  if (first && decimal_mark_ == 0 && decimal_mark(evidence, first->seen, whole) != first->mark) {
    throw bad_cell(column, fmt::format("leaves in doubt whether the '{}' on line {} marks decimals "
                                       "or thousands; save it without thousands separators",
                                       first->seen, first->line));
  }
  if (!cell.with_comma) return *cell.with_point;
  if (!cell.with_point || !cell.ambiguous()) return *cell.with_comma;
  const char seen = cell.text.find(',') == std::string_view::npos ? '.' : ',';
  const char mark = decimal_mark(evidence, seen, whole);
  if (mark == 0) {
    throw bad_cell(column, fmt::format("could be {} or {}; save it without thousands separators, "
                                       "or with another number of decimals",
                                       *cell.with_point, *cell.with_comma));
  }
  if (!first) first = {line_, seen, mark};
  return mark == '.' ? *cell.with_point : *cell.with_comma;
}

std::int64_t TableReader::integer(std::size_t column) const {
  if (const auto plain = to_integer(text(column))) return *plain;
  const double value = count(column);
  if (value != std::floor(value) || std::abs(value) > 0x1p53) {
    throw bad_cell(column, "is not a whole number; correct it");
  }
  return static_cast<std::int64_t>(value);
}

}  // namespace moebench
