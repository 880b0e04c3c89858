#pragma once

#include "moebench/memory.hpp"

namespace moebench {

inline constexpr std::size_t cache_line_bytes = 64;
inline constexpr std::size_t huge_page_bytes = std::size_t{2} << 20U;

/// Zeroed host memory, on huge pages where the system gives them. Throws RunError if there is none.
Buffer allocate_host(std::size_t bytes);

}  // namespace moebench
