#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace moebench {

/// Splits at blanks, honouring quotes and backslashes as a shell does. Nothing is expanded. `what`
/// names the option in the InputError for a quote left open.
std::vector<std::string> split_words(std::string_view text, std::string_view what);

}  // namespace moebench
