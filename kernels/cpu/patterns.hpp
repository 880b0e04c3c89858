#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/pattern.hpp"
#include "base/shape.hpp"

namespace moebench::cpu {

// The kernels that make and check the test data of core/pattern.hpp, at any length and alignment.
// A check returns the whole length if all is well, and otherwise a multiple of 4 bytes before
// which nothing is wrong and from which on nothing was overwritten.

void fill_pattern(std::span<std::byte> data, std::uint32_t key);
std::size_t check_pattern(std::span<const std::byte> data, std::uint32_t key);

/// A token, or with signs an expert's output, in the shape's value type.
void fill_row(std::byte* row, const MoeShape& shape, RowPattern pattern);
std::size_t check_row(const std::byte* row, const MoeShape& shape, RowPattern pattern);

/// The token as dispatch should deliver it.
void fill_dispatched(std::byte* row, const MoeShape& shape, std::uint32_t key);

/// Checks a dispatched row and writes the expert's output to `out`, which is `row` unless cast.
std::size_t check_and_transform(const std::byte* row, std::byte* out, const MoeShape& shape,
                                RowPattern pattern);

/// What combine should leave for a token.
void fill_sum(std::byte* row, const MoeShape& shape, const SumPattern& pattern);

}  // namespace moebench::cpu
