#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace moebench {

/// Data rows, counted from 1 below the header, both ends included.
struct RowRange {
  std::size_t first = 1;
  std::optional<std::size_t> last;
};

/// "A:B", "A:" or ":B". Throws InputError for other text.
RowRange parse_rows(std::string_view text);

/// Columns of numbers from a user's table.
struct UserColumns {
  std::string file;
  std::vector<std::string> names;
  /// For each column.
  std::vector<std::vector<double>> values;
  /// For each row, its line in the file.
  std::vector<std::size_t> lines;
  /// What the user should know about how the file was read.
  std::vector<std::string> notes;
  /// The column whose dates or times descend; otherwise nothing.
  std::optional<std::string> descending;

  /// "prices.csv, line 7".
  std::string place(std::size_t row) const;
};

/// Without `names` it takes the table's only column of numbers. Cells outside the chosen columns
/// and rows may hold anything. Throws InputError, with the line where there is one.
UserColumns read_columns(const std::filesystem::path& path, const std::vector<std::string>& names,
                         RowRange rows);

/// Replaces n prices by their n - 1 log returns, each on the line of its later price.
void take_log_returns(UserColumns& columns);

}  // namespace moebench
