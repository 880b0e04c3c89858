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
/// and 28 is FP8's largest value over a power of two.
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
    default:
      return {0x80e080e0U, 0x41004100U};
  }
}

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
