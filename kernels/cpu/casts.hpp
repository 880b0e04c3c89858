#pragma once

#include <cstddef>
#include <span>

#include "moebench/types.hpp"

namespace moebench::cpu {

// Rows of the block formats, for shapes that cast. Any alignment will do.

/// Casts a token's finite BF16 values.
void cast_row(std::byte* row, const std::byte* values, const MoeShape& shape);

/// cast_row(), in the time that streaming the row `ready` to every destination takes anyway.
void stream_while_casting(std::span<std::byte* const> destinations,
                          std::span<const std::byte> ready, std::byte* row, const std::byte* values,
                          const MoeShape& shape);

/// Each of the `hidden` values is its code times the scale of its block.
void decode_row(float* values, const std::byte* row, const MoeShape& shape);

}  // namespace moebench::cpu
