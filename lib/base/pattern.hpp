#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "moebench/types.hpp"

namespace moebench {

// Test data is a pure function of a key and a position, so any rank or device can check data that
// another made. These definitions are the reference for the kernels that fill and check.

inline constexpr std::uint32_t pattern_step = 0x9e3779b1U;
inline constexpr std::uint32_t pattern_multiplier = 0x85ebca6bU;

/// The 32-bit word at `index` of the pseudo-random stream `key`.
constexpr std::uint32_t pattern_word(std::uint32_t key, std::uint32_t index) {
  std::uint32_t word = key + index * pattern_step;
  word = (word ^ (word >> 15U)) * pattern_multiplier;
  return word ^ (word >> 16U);
}

/// Turns a pattern word into tokens' elements: `(word & keep) + set`.
///
/// Floats become +-{8, 10, 12, 14, 16, 20, 24, 28}, and int32 an odd number below 32. That is three
/// significant bits, so a sum of weights up to `weight_budget` times an element is exact in BF16,
/// and 28 is FP8's largest value over a power of two. FP4 has two bits, so gets +-{8, 12, 16, 24}.
struct TokenBits {
  std::uint32_t keep;
  std::uint32_t set;
};

inline constexpr std::size_t weight_budget = 36;

constexpr TokenBits token_bits(Dtype dtype) {
  switch (dtype) {
    case Dtype::fp16:
      return {0x87008700U, 0x48004800U};
    case Dtype::fp32:
      return {0x80e00000U, 0x41000000U};
    case Dtype::int32:
      return {0x1eU, 1U};
    case Dtype::mxfp4:
    case Dtype::nvfp4:
      return {0x80c080c0U, 0x41004100U};
    default:
      return {0x80e080e0U, 0x41004100U};
  }
}

// In a block format, each block starts with the largest magnitude, so its scale is a power of two
// and its values are exact. The row to expect then comes from moving bits, and owes nothing to the
// cast under test. The tensor scale must be 1.

/// The power of two, 0 or 1, by which a block is enlarged, so that scales differ.
constexpr std::uint32_t block_exponent(std::uint32_t key, std::uint32_t block) {
  return key >> (block % 31) & 1U;
}

/// The bits of a block's scale: 28 / 448 or 24 / 6, or twice that.
constexpr std::uint32_t pattern_scale(Dtype dtype, std::uint32_t key, std::uint32_t block) {
  const std::uint32_t exponent = block_exponent(key, block);
  if (dtype == Dtype::nvfp4) return (7 + 2 + exponent) << 3U;
  if (dtype == Dtype::mxfp4) return 127 + 2 + exponent;
  return (127 - 4 + exponent) << (dtype == Dtype::fp8 ? 23U : 0U);
}

/// The code of the element that half of a pattern word makes.
constexpr std::uint8_t pattern_code(bool fp4, std::uint16_t half) {
  return static_cast<std::uint8_t>(fp4 ? (half >> 12U & 8U) | 4U | (half >> 6U & 3U)
                                       : (half >> 8U & 0x80U) | 0x70U | (half >> 4U & 0xeU));
}

/// Set in the half word that starts a block.
inline constexpr std::uint16_t largest_magnitude = 0x7fff;

/// An expert negates the elements whose position, modulo this, is a set bit of its signs.
inline constexpr std::size_t sign_period = 32;

/// A token's row, and what an expert makes of it.
struct RowPattern {
  std::uint32_t key;
  std::uint32_t signs;
};

/// A token's row after combine: each element times the factor of its position.
struct SumPattern {
  std::uint32_t key;
  std::array<std::int8_t, sign_period> factors;
};

}  // namespace moebench
