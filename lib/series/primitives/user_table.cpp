#include "series/primitives/user_table.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <utility>

#include "base/strings.hpp"
#include "series/primitives/date_order.hpp"
#include "text/table_reader.hpp"

namespace moebench {
namespace {

/// Enough to tell which way the dates run.
constexpr std::size_t most_dated_rows = 10'000;

/// With either decimal mark.
bool is_number(std::string_view cell) {
  return to_local_number(cell, '.') || to_local_number(cell, ',');
}

bool is_among(std::string_view cell, std::initializer_list<std::string_view> keys) {
  return std::ranges::find(keys, column_key(cell)) != keys.end();
}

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

/// A table of numbers whose header has all the `names`. Without names, or without such a line, the
/// header is found by where the numbers start.
TableReader open_table(const std::filesystem::path& path, const std::vector<std::string>& names) {
  LineReader lines(path, 16 * gib);
  const LikelyHeader likely(lines.ahead(64 * kib).substr(0, 64 * kib), names);
  const auto is_header = [&](std::span<const std::string> keys) {
    const auto is_key = [&](const std::string& name) {
      return std::ranges::find(keys, column_key(name)) != keys.end();
    };
    return (!names.empty() && std::ranges::all_of(names, is_key)) || likely.matches(keys);
  };
  return {std::move(lines), is_header, "a line of column names above the numbers"};
}

std::string listed(const TableReader& table) {
  std::vector<std::string> names;
  for (const std::string& name : table.names()) {
    if (!name.empty() && names.size() < 30) names.push_back(excerpt(name));
  }
  return join(names, ", ");
}

std::size_t only_numeric_column(const TableReader& table) {
  std::vector<std::size_t> numeric;
  for (std::size_t i = 0; i < table.names().size(); ++i) {
    // An unnamed column is the row number that pandas and R write.
    if (!table.names()[i].empty() && (table.names().size() == 1 || is_number(table.text(i))))
      numeric.push_back(i);
  }
  if (numeric.size() == 1) return numeric[0];
  throw InputError("{}, line {}: {} columns hold numbers; choose from {} with --column",
                   table.name(), table.line(), numeric.size(), listed(table));
}

bool is_summary(const TableReader& table) {
  for (std::size_t i = 0; i < table.names().size(); ++i) {
    if (is_among(table.text(i), {"total", "total:", "totals", "grandtotal", "subtotal", "sum",
                                 "mean", "average"})) {
      return true;
    }
  }
  return false;
}

}  // namespace

RowRange parse_rows(std::string_view text) {
  const std::vector<std::string> ends = split(text, ':');
  const auto end = [&](std::size_t i, std::int64_t open) {
    return trim(ends[i]).empty() ? open : to_integer(trim(ends[i])).value_or(0);
  };
  if (ends.size() != 2 || end(0, 1) < 1 || end(1, INT64_MAX) < end(0, 1)) {
    throw InputError(
        "--rows: '{}' is no range; rows count from 1 below the header and both ends are included, "
        "so 1:391 is the first 391",
        excerpt(text));
  }
  RowRange rows{.first = static_cast<std::size_t>(end(0, 1))};
  if (end(1, 0) > 0) rows.last = end(1, 0);
  return rows;
}

std::string UserColumns::place(std::size_t row) const {
  return fmt::format("{}, line {}", file, lines.at(row));
}

UserColumns read_columns(const std::filesystem::path& path, const std::vector<std::string>& names,
                         RowRange rows) {
  TableReader table = open_table(path, names);
  UserColumns read{.file = path.string()};
  std::vector<std::size_t> columns;
  for (const std::string& name : names) {
    const auto column = table.find({name});
    if (!column) {
      throw InputError("{}, line {}: there is no column '{}'; choose from {}", read.file,
                       table.line(), excerpt(name), listed(table));
    }
    columns.push_back(*column);
  }
  read.values.resize(std::max<std::size_t>(columns.size(), 1));
  std::vector<DateOrder> dates(table.keys().begin(), table.keys().end());
  std::size_t row = 0;
  // A ticker can be called SUM, but then it is on the first row too.
  bool summary_is_data = false;
  while (row != rows.last && table.next()) {
    if (row == 0) summary_is_data = is_summary(table);
    if (!summary_is_data && table.names().size() > 1 && is_summary(table)) {
      read.notes.push_back(fmt::format("{}, line {}: left out, as a total or mean of other rows",
                                       read.file, table.line()));
      continue;
    }
    if (++row < rows.first) continue;
    if (columns.empty()) columns.push_back(only_numeric_column(table));
    for (std::size_t i = 0; i < columns.size(); ++i)
      read.values[i].push_back(table.number(columns[i]));
    read.lines.push_back(table.line());
    for (std::size_t i = 0; i < dates.size() && read.lines.size() <= most_dated_rows; ++i) {
      if (std::ranges::count(columns, i) == 0) dates[i].add(table.text(i));
    }
  }
  const auto dated = std::ranges::find_if(dates, &DateOrder::moves);
  if (dated != dates.end() && dated->descends())
    read.descending = table.names()[dated - dates.begin()];
  if (row == 0) throw InputError("{} has no rows below its header; check the file", read.file);
  if (row < rows.last.value_or(rows.first)) {
    throw InputError("{} has {}, so --rows cannot reach row {}", read.file, counted(row, "row"),
                     rows.last.value_or(rows.first));
  }
  // That is also how a spreadsheet saves an empty cell of a single column.
  const auto gap = std::ranges::adjacent_find(
      read.lines, [](std::size_t line, std::size_t next) { return next > line + 1; });
  if (table.names().size() == 1 && gap != read.lines.end()) {
    read.notes.push_back(
        fmt::format("{}, line {}: has no value; such lines are left out", read.file, *gap + 1));
  }
  for (const std::size_t column : columns) read.names.push_back(table.names()[column]);
  return read;
}

void take_log_returns(UserColumns& columns) {
  for (std::size_t i = 0; i < columns.values.size(); ++i) {
    std::vector<double>& values = columns.values[i];
    for (std::size_t row = 0; row < values.size(); ++row) {
      if (values[row] > 0) continue;
      throw InputError("{}: {} in column {} is no price; --log-returns needs values above 0",
                       columns.place(row), values[row], excerpt(columns.names[i]));
    }
    for (std::size_t row = 0; row + 1 < values.size(); ++row)
      values[row] = std::log(values[row + 1] / values[row]);
    values.pop_back();
  }
  columns.lines.erase(columns.lines.begin());
}

}  // namespace moebench
