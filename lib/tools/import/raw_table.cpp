#include "tools/import/raw_table.hpp"

#include <algorithm>
#include <cmath>

#include "tools/import/harvest.hpp"

namespace moebench {
namespace {

bool is_one_of(std::string_view cell, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), lower(cell)) != words.end();
}

bool is_missing(std::string_view cell) {
  return is_one_of(cell, {"", "nan", "-nan", "na", "n/a", "#n/a", "none", "null"});
}

/// As "2.68E+08" for 268435456.
bool lost_digits(std::string_view cell, std::int64_t value) {
  const std::size_t exponent = cell.find_first_of("eE");
  return exponent != std::string_view::npos && cell.find_first_of(".,") < exponent &&
         exponent - 1 < std::to_string(value).size();
}

}  // namespace

std::size_t required_column(const TableReader& table, std::string_view name) {
  if (const auto column = table.find({name})) return *column;
  throw InputError("{}, line {}: the header has no column {}; put it back", table.name(),
                   table.line(), name);
}

std::int64_t count_in(const TableReader& table, std::size_t column, std::int64_t most) {
  const std::int64_t value = table.integer(column);
  if (value < 0 || value > most)
    throw table.bad_cell(column, fmt::format("is not from 0 to {}; correct it", most));
  if (lost_digits(table.text(column), value))
    throw table.bad_cell(column, "may have been rounded; save the column with all its digits");
  return value;
}

double amount_in(const TableReader& table, std::size_t column) {
  if (is_missing(table.text(column))) return no_value;
  const double value = table.number(column);
  if (value < 0) throw table.bad_cell(column, "is negative; correct it");
  return value;
}

double truth_in(const TableReader& table, std::size_t column) {
  const std::string_view cell = table.text(column);
  if (is_one_of(cell, {"true", "yes", "y", "t", "wahr", "vrai", "verdadero", "vero", "waar"}))
    return 1;
  if (is_one_of(cell, {"false", "no", "n", "f", "falsch", "faux", "falso", "onwaar"})) return 0;
  if (is_missing(cell)) return no_value;
  const double value = cell.starts_with('0') || cell.starts_with('1') ? table.number(column) : -1;
  if (value != 0 && value != 1) throw table.bad_cell(column, "is not True or False; correct it");
  return value;
}

bool flag_in(const TableReader& table, std::size_t column) {
  const double value = truth_in(table, column);
  if (std::isnan(value)) throw table.bad_cell(column, "is not True or False; correct it");
  return value == 1;
}

std::string label_in(const TableReader& table, std::size_t column) {
  constexpr std::size_t longest = 200;
  if (table.text(column).size() > longest)
    throw table.bad_cell(column, fmt::format("has over {} characters; shorten it", longest));
  return one_line(table.text(column));
}

std::string place_of(const TableReader& table) {
  return fmt::format("{}, line {}",
                     excerpt(std::filesystem::path(table.name()).filename().string()),
                     table.line());
}

std::optional<int> number_in_name(const std::filesystem::path& file, std::string_view word) {
  const std::string name = lower(file.filename().string());
  const std::size_t at = name.rfind(word);
  if (at == std::string::npos) return std::nullopt;
  const std::string_view rest = std::string_view(name).substr(at + word.size());
  const auto number = to_integer(rest.substr(0, rest.find_first_not_of("0123456789")));
  if (!number || *number >= most_imported_ranks) return std::nullopt;
  return static_cast<int>(*number);
}

std::string imported_backend(std::size_t set) {
  return set == 0 ? "imported" : fmt::format("imported-{}", set + 1);
}

}  // namespace moebench
