#include "text/table.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/error.hpp"
#include "base/printable.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"

namespace moebench {
namespace {

std::string csv_field(const Cell& cell) {
  if (cell.numeric || cell.text.empty()) return cell.text;
  // A leading apostrophe stops a spreadsheet from running the text as a formula.
  const bool formula = std::string_view("=+-@\t\r").find(cell.text[0]) != std::string_view::npos &&
                       !to_finite(cell.text);
  std::string text = printable(cell.text);
  if (!formula && text.find_first_of(",;\"\t\n") == std::string::npos) return text;
  std::string field = formula ? "\"'" : "\"";
  for (const char c : text) field.append(c == '"' ? 2 : 1, c);
  return field + '"';
}

}  // namespace

Cell figure(std::string text) {
  Cell cell(std::move(text));
  cell.numeric = true;
  return cell;
}

Cell fixed(double value, int decimals, std::string_view missing) {
  return figure(std::isfinite(value) ? fmt::format("{:.{}f}", value, decimals)
                                     : std::string(missing));
}

std::string escape_markdown(std::string_view text) {
  const std::string line = one_line(text);
  const auto is_word = [&](std::size_t at) {
    return at < line.size() && std::isalnum(static_cast<unsigned char>(line[at])) != 0;
  };
  std::string escaped;
  for (std::size_t at = 0; at < line.size(); ++at) {
    const char c = line[at];
    // An underscore inside a word is not emphasis.
    if (std::string_view("\\`*[]<>|&~").find(c) != std::string_view::npos ||
        (c == '_' && !(is_word(at - 1) && is_word(at + 1)))) {
      escaped += '\\';
    }
    escaped += c;
  }
  return escaped;
}

void Table::add(std::vector<Cell> row) {
  if (row.size() != columns_.size()) {
    throw RunError("a row of {} cells in a table of {} columns", row.size(), columns_.size());
  }
  rows_.push_back(std::move(row));
}

Table Table::without_empty_columns() const {
  Table kept({});
  kept.rows_.resize(rows_.size());
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const auto is_blank = [i](const auto& row) { return row[i].text.empty(); };
    if (std::ranges::all_of(rows_, is_blank)) continue;
    kept.columns_.push_back(columns_[i]);
    for (std::size_t row = 0; row < rows_.size(); ++row) kept.rows_[row].push_back(rows_[row][i]);
  }
  return kept;
}

bool Table::is_numeric(std::size_t column) const {
  return std::ranges::any_of(rows_, [&](const auto& row) { return row[column].numeric; });
}

std::string csv_line(const std::vector<Cell>& row) {
  std::string text;
  for (std::size_t i = 0; i < row.size(); ++i) {
    text += csv_field(row[i]);
    text += i + 1 < row.size() ? ',' : '\n';
  }
  return text;
}

void Table::add_column(std::string name, const Cell& cell) {
  columns_.push_back(std::move(name));
  for (std::vector<Cell>& row : rows_) row.push_back(cell);
}

std::string Table::csv() const {
  std::string text = csv_line(std::vector<Cell>(columns_.begin(), columns_.end()));
  for (const auto& row : rows_) text += csv_line(row);
  return text;
}

std::string Table::markdown() const {
  std::string text = "|";
  for (const std::string& column : columns_) text += fmt::format(" {} |", escape_markdown(column));
  text += "\n|";
  for (std::size_t i = 0; i < columns_.size(); ++i) text += is_numeric(i) ? "--:|" : "---|";
  for (const auto& row : rows_) {
    text += "\n|";
    for (const Cell& cell : row) text += fmt::format(" {} |", escape_markdown(cell.text));
  }
  return text + '\n';
}

std::string Table::plain() const {
  std::vector<std::size_t> widths;
  std::vector<bool> numeric;
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    widths.push_back(columns_[i].size());
    numeric.push_back(is_numeric(i));
    for (const auto& row : rows_) widths[i] = std::max(widths[i], row[i].text.size());
  }
  std::string text;
  const auto append = [&](const auto& row) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string cell = one_line(Cell(row[i]).text);
      line += numeric[i] ? fmt::format("{:>{}}  ", cell, widths[i])
                         : fmt::format("{:<{}}  ", cell, widths[i]);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1);
    text += '\n';
  };
  append(columns_);
  for (const auto& row : rows_) append(row);
  return text;
}

}  // namespace moebench
