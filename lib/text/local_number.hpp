#pragma once

#include <optional>
#include <string_view>

namespace moebench {

/// A finite number as a spreadsheet shows it where `decimal_mark` ('.' or ',') is the custom. The
/// other mark, a space or an apostrophe may separate groups of three digits.
std::optional<double> to_local_number(std::string_view text, char decimal_mark);

}  // namespace moebench
