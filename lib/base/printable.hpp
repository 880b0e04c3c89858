#pragma once

#include <string>
#include <string_view>

namespace moebench {

/// Valid UTF-8 that no terminal takes for a command, whatever bytes a name or a message holds.
/// Stray bytes are read as Latin-1, and control characters but tab and "\n" become spaces.
std::string printable(std::string_view text);

}  // namespace moebench
