#include "tools/import/raw/table.hpp"

#include <algorithm>

namespace moebench {
namespace {

bool is_one_of(std::string_view cell, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, lower(cell)) != words.end();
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

bool has_column(ColumnKeys header, std::initializer_list<std::string_view> any) {
  return std::ranges::find_first_of(header, any) != header.end();
}

void RawTable::require(std::initializer_list<std::string_view> columns) {
  for (const std::string_view one : columns) column(one);
}

std::size_t RawTable::column(std::string_view name) {
  if (const auto known = columns_.find(name); known != columns_.end()) return known->second;
  if (const auto found = find({name})) return columns_[name] = *found;
  throw InputError("{}, line {}: the header has no column {}; put it back", this->name(), line(),
                   name);
}

std::int64_t RawTable::count(std::string_view name, std::int64_t most) {
  const std::size_t at = column(name);
  const std::int64_t value = integer(at);
  if (value < 0 || value > most)
    throw bad_cell(at, fmt::format("is not from 0 to {}; correct it", most));
  if (lost_digits(text(at), value))
    throw bad_cell(at, "may have been rounded; save the column with all its digits");
  return value;
}

double RawTable::amount(std::string_view name) {
  const std::size_t at = column(name);
  const double value = is_missing(text(at)) ? no_value : number(at);
  if (value < 0) throw bad_cell(at, "is negative; correct it");
  return value;
}

double RawTable::truth(std::string_view name, bool needed) {
  const std::size_t at = column(name);
  const std::string_view cell = text(at);
  if (is_one_of(cell, {"true", "yes", "y", "t", "wahr", "vrai", "verdadero", "vero", "waar"}))
    return 1;
  if (is_one_of(cell, {"false", "no", "n", "f", "falsch", "faux", "falso", "onwaar"})) return 0;
  if (is_missing(cell) && !needed) return no_value;
  const double value = cell.starts_with('0') || cell.starts_with('1') ? number(at) : -1;
  if (value != 0 && value != 1) throw bad_cell(at, "is not True or False; correct it");
  return value;
}

std::string RawTable::label(std::string_view name) {
  constexpr std::size_t longest = 200;
  const std::size_t at = column(name);
  if (text(at).size() > longest)
    throw bad_cell(at, fmt::format("has over {} characters; shorten it", longest));
  return one_line(text(at));
}

std::string RawTable::place() const {
  return fmt::format("{}, line {}", excerpt(std::filesystem::path(name()).filename().string()),
                     line());
}

std::optional<int> RawTable::number_in_name(std::string_view word) const {
  const std::string file = lower(std::filesystem::path(name()).filename().string());
  const std::size_t at = file.rfind(word);
  if (at == std::string::npos) return std::nullopt;
  const std::string_view rest = std::string_view(file).substr(at + word.size());
  const auto value = to_integer(rest.substr(0, rest.find_first_not_of("0123456789")));
  if (!value || *value >= most_imported_ranks) return std::nullopt;
  return static_cast<int>(*value);
}

}  // namespace moebench
