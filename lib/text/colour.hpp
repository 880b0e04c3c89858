#pragma once

#include <cstddef>
#include <string>

namespace moebench {

/// Removes a terminal's colours, cursor moves and font switches from `start` on.
void drop_colour(std::string& text, std::size_t start = 0);

}  // namespace moebench
