#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "text/line_reader.hpp"

namespace moebench {

/// What column names are matched on: "Layer ID" and "layer_id" both give "layerid".
std::string column_key(std::string_view name);

/// Reads a table row by row, as people save it: separated by commas, semicolons, tabs, bars or
/// spaces, quoted or not, with decimal commas, titles above, notes below, blank rows, # comments
/// and repeated headers. Every failure is an InputError with the file and line.
class TableReader {
 public:
  /// Tells the header from the titles above it, by the `column_key` of each cell.
  using IsHeader = std::function<bool(std::span<const std::string> keys)>;

  /// `wanted` describes the header, for the message when there is none.
  TableReader(LineReader lines, const IsHeader& is_header, std::string_view wanted);
  TableReader(const TableReader&) = delete;
  TableReader& operator=(const TableReader&) = delete;

  /// As written, trimmed. Columns may be unnamed, but no two share a name.
  const std::vector<std::string>& names() const { return names_; }
  const std::vector<std::string>& keys() const { return keys_; }
  /// The column with the first of these names that exists.
  std::optional<std::size_t> find(std::initializer_list<std::string_view> names) const;

  /// For a layout whose rows go on past the named columns.
  void allow_extra_cells() { extra_cells_ = true; }

  /// Moves to the next row; false after the last.
  bool next();
  /// Where the current row, or at first the header, starts.
  std::size_t line() const { return line_; }
  /// Trimmed, and valid until the next row.
  std::string_view text(std::size_t column) const { return cells_[column]; }
  double number(std::size_t column) const;
  std::int64_t integer(std::size_t column) const;
  /// Names the file, line, cell and column; `problem` goes on as "is negative; correct it".
  InputError bad_cell(std::size_t column, std::string_view problem) const;
  const std::string& name() const { return lines_.name(); }

 private:
  /// Takes the line as the header if it is a better one than any so far.
  bool try_header(std::string_view text, const IsHeader& is_header);
  void choose_decimal_mark();
  /// False if a quote is left open.
  bool split(std::string_view record, char separator);
  void split_row(std::string_view first_line);
  /// The cells up to the last that is not empty.
  std::size_t filled_cells() const;
  bool repeats_header() const;

  LineReader lines_;
  std::size_t line_ = 0;
  char separator_ = ',';
  /// Zero where the file does not show it.
  char decimal_mark_ = 0;
  /// Whether plain whole numbers stand among those like "1,234", as in a table with thousands.
  bool may_group_ = false;
  bool extra_cells_ = false;
  std::vector<std::string> names_;
  std::vector<std::string> keys_;
  /// A row of several lines, and the content of quoted cells.
  std::string record_;
  std::string unquoted_;
  std::vector<std::string_view> cells_;
};

/// A finite number as a spreadsheet shows it where `decimal_mark` ('.' or ',') is the custom. The
/// other mark, a space or an apostrophe may separate groups of three digits.
std::optional<double> to_local_number(std::string_view text, char decimal_mark);

}  // namespace moebench
