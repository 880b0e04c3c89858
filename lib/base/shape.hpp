#pragma once

#include "base/blocks.hpp"
#include "moebench/types.hpp"

namespace moebench {

/// An FP8 block is scaled as if its largest magnitude were at least this.
inline constexpr float fp8_least_amax = 1e-4F;

/// For a buffer that serves both dispatch and combine.
inline std::size_t widest_row_bytes(const MoeShape& shape) {
  return std::max(shape.value_row_bytes(), shape.dispatch_row_bytes());
}

}  // namespace moebench
