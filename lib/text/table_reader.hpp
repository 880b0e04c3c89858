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
#include "text/local_number.hpp"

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
  /// Refuses a cell like "1.002" if the table leaves in doubt whether it is 1002.
  double number(std::size_t column) const { return read_number(column, false); }
  /// A number that is usually whole, which settles that doubt.
  double count(std::size_t column) const { return read_number(column, true); }
  std::int64_t integer(std::size_t column) const;
  /// Names the file, line, cell and column; `problem` goes on as "is negative; correct it".
  InputError bad_cell(std::size_t column, std::string_view problem) const;
  const std::string& name() const { return lines_.name(); }
  std::size_t padded_line() const { return lines_.padded_line(); }

 private:
  /// How an ambiguous cell was read: the mark in it, and the one taken for decimals.
  struct Reading {
    std::size_t line;
    char seen;
    char mark;
  };
  /// The numbers of one column, or of those like e0 and e1 that differ only in their number.
  struct Quantity {
    MarkEvidence evidence;
    std::optional<Reading> first;
  };

  /// Takes the line as the header if it is a better one than any so far.
  bool try_header(std::string_view text, const IsHeader& is_header);
  void sample_numbers();
  Quantity& quantity(std::size_t column) const;
  /// For an ambiguous cell with the mark `seen` in it; zero if that stays in doubt.
  char decimal_mark(const MarkEvidence& evidence, char seen, bool whole) const;
  double read_number(std::size_t column, bool whole) const;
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
  std::vector<std::size_t> quantity_of_;
  mutable std::vector<Quantity> quantities_;
  bool extra_cells_ = false;
  std::vector<std::string> names_;
  std::vector<std::string> keys_;
  /// A row of several lines, and the content of quoted cells.
  std::string record_;
  std::string unquoted_;
  std::vector<std::string_view> cells_;
};

}  // namespace moebench
