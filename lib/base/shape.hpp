#pragma once

#include "base/blocks.hpp"
#include "moebench/types.hpp"

namespace moebench {

/// For a buffer that serves both dispatch and combine.
inline std::size_t widest_row_bytes(const MoeShape& shape) {
  return std::max(shape.value_row_bytes(), shape.dispatch_row_bytes());
}

}  // namespace moebench
