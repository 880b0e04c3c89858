#pragma once

#include <filesystem>
#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "text/table_reader.hpp"

namespace moebench {

/// With either decimal mark.
bool is_number(std::string_view cell);
/// Whether the cell's column_key() is one of `keys`.
bool is_among(std::string_view cell, std::initializer_list<std::string_view> keys);

/// A table of numbers whose header has all the `names`. Without names, or without such a line, the
/// header is found by where the numbers start.
std::unique_ptr<TableReader> open_table(const std::filesystem::path& path,
                                        const std::vector<std::string>& names);

}  // namespace moebench
