#pragma once

#include <cstddef>
#include <span>

namespace moebench::cpu {

/// Casts `hidden` finite BF16 values to an FP8 row as MoeShape lays it out. A block's scale is
/// max(amax, 1e-4) / 448, and its values are multiplied by 448 / max(amax, 1e-4).
void cast_to_fp8(std::byte* row, const std::byte* values, std::size_t hidden);

/// cast_to_fp8(), in the time that streaming the row `ready` to every destination takes anyway.
void stream_while_casting(std::span<std::byte* const> destinations,
                          std::span<const std::byte> ready, std::byte* row, const std::byte* values,
                          std::size_t hidden);

}  // namespace moebench::cpu
