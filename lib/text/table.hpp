#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <vector>

namespace moebench {

/// Text or a formatted number. Text is guarded in each output format; numbers are left alone.
struct Cell {
  Cell() = default;
  Cell(std::string value) : text(std::move(value)) {}
  Cell(const char* value) : text(value) {}
  template <std::integral Integer>
  Cell(Integer value) : text(std::to_string(value)), numeric(true) {}

  std::string text;
  bool numeric = false;
};

/// `value` with that many decimals, or `missing` if it is not finite.
Cell fixed(double value, int decimals, std::string_view missing = "");
/// A number that is already formatted, such as "12.3 ms", so that it aligns to the right.
Cell figure(std::string text);

/// Text that Markdown shows as it is, on one line.
std::string escape_markdown(std::string_view text);

/// `text` as a JSON string, with its quotes.
std::string quote_json(std::string_view text);

/// For a table too long to hold as cells.
std::string csv_line(const std::vector<Cell>& row);

class Table {
 public:
  explicit Table(std::vector<std::string> columns) : columns_(std::move(columns)) {}

  /// Takes one cell for each column.
  void add(std::vector<Cell> row);
  /// A last column with the same cell in every row.
  void add_column(std::string name, const Cell& cell);
  /// Leaves out the columns that have nothing in any row.
  Table without_empty_columns() const;
  bool empty() const { return rows_.empty(); }

  std::string csv() const;
  std::string markdown() const;
  /// Aligned columns for a terminal.
  std::string plain() const;

 private:
  bool is_numeric(std::size_t column) const;

  std::vector<std::string> columns_;
  std::vector<std::vector<Cell>> rows_;
};

}  // namespace moebench
