#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "text/table_reader.hpp"

// Cells of the raw layouts. Every failure is an InputError with the file and line.
namespace moebench {

std::size_t required_column(const TableReader& table, std::string_view name);

std::int64_t count_in(const TableReader& table, std::size_t column, std::int64_t most);
/// A number that is not negative. NaN for an empty cell, and for "nan" or "N/A".
double amount_in(const TableReader& table, std::size_t column);
/// 1 or 0, however Python or a spreadsheet wrote it. NaN as for `amount_in`.
double truth_in(const TableReader& table, std::size_t column);
/// The same where the cell must be filled.
bool flag_in(const TableReader& table, std::size_t column);
/// Text short enough to be part of a key.
std::string label_in(const TableReader& table, std::size_t column);

/// "rank0.csv, line 7", for a note.
std::string place_of(const TableReader& table);

/// The number that follows `word` in a file's name, as in "rank3.csv".
std::optional<int> number_in_name(const std::filesystem::path& file, std::string_view word);

/// "imported" for the first set of files, and "imported-2" and so on for those that would otherwise
/// merge with it.
std::string imported_backend(std::size_t set);

}  // namespace moebench
