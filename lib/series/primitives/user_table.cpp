#include "series/primitives/user_table.hpp"

#include <algorithm>
#include <cmath>

#include "base/strings.hpp"
#include "series/primitives/table_header.hpp"

namespace moebench {
namespace {

std::string listed(const TableReader& table) {
  std::vector<std::string> names;
  for (const std::string& name : table.names()) {
    if (!name.empty() && names.size() < 30) names.push_back(excerpt(name));
  }
  return join(names, ", ");
}

std::size_t only_numeric_column(const TableReader& table, const std::string& file) {
  std::vector<std::size_t> numeric;
  for (std::size_t i = 0; i < table.names().size(); ++i) {
    // An unnamed column is the row number that pandas and R write.
    if (!table.names()[i].empty() && (table.names().size() == 1 || is_number(table.text(i))))
      numeric.push_back(i);
  }
  if (numeric.size() == 1) return numeric[0];
  throw InputError("{}, line {}: {} columns hold numbers; choose from {} with --column", file,
                   table.line(), numeric.size(), listed(table));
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
  const std::unique_ptr<TableReader> table = open_table(path, names);
  UserColumns read{.file = path.string()};
  std::vector<std::size_t> columns;
  for (const std::string& name : names) {
    const auto column = table->find({name});
    if (!column) {
      throw InputError("{}, line {}: there is no column '{}'; choose from {}", read.file,
                       table->line(), excerpt(name), listed(*table));
    }
    columns.push_back(*column);
  }
  read.values.resize(std::max<std::size_t>(columns.size(), 1));
  std::size_t row = 0;
  // A ticker can be called SUM, but then it is on the first row too.
  bool summary_is_data = false;
  while (row != rows.last && table->next()) {
    if (row == 0) summary_is_data = is_summary(*table);
    if (!summary_is_data && table->names().size() > 1 && is_summary(*table)) {
      read.notes.push_back(fmt::format("{}, line {}: left out, as a total or mean of other rows",
                                       read.file, table->line()));
      continue;
    }
    if (++row < rows.first) continue;
    if (columns.empty()) columns.push_back(only_numeric_column(*table, read.file));
    for (std::size_t i = 0; i < columns.size(); ++i)
      read.values[i].push_back(table->number(columns[i]));
    read.lines.push_back(table->line());
  }
  if (row == 0) throw InputError("{} has no rows below its header; check the file", read.file);
  if (row < rows.last.value_or(rows.first)) {
    throw InputError("{} has {}, so --rows cannot reach row {}", read.file, counted(row, "row"),
                     rows.last.value_or(rows.first));
  }
  // That is also how a spreadsheet saves an empty cell of a single column.
  const auto gap = std::ranges::adjacent_find(
      read.lines, [](std::size_t line, std::size_t next) { return next > line + 1; });
  if (table->names().size() == 1 && gap != read.lines.end()) {
    read.notes.push_back(
        fmt::format("{}, line {}: has no value; such lines are left out", read.file, *gap + 1));
  }
  for (const std::size_t column : columns) read.names.push_back(table->names()[column]);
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
