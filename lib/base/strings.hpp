#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace moebench {

std::string_view trim(std::string_view text);
std::string lower(std::string_view text);
/// Keeps empty pieces.
std::vector<std::string> split(std::string_view text, char separator);
std::string join(std::span<const std::string> pieces, std::string_view separator);
/// With spaces for control characters.
std::string one_line(std::string_view text);
/// A short line, for quoting input in a message.
std::string excerpt(std::string_view text);
/// Sorted numbers as "0-3,8".
std::string format_ranges(std::span<const int> sorted);
/// "1 rank", "2 ranks".
std::string counted(std::size_t count, std::string_view noun);

}  // namespace moebench
