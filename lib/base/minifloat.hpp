#pragma once

#include <bit>
#include <cstdint>

namespace moebench {

// Scalar conversions between FP32 and the narrower formats. All round to nearest even.

constexpr float from_bf16(std::uint16_t bits) {
  return std::bit_cast<float>(std::uint32_t{bits} << 16U);
}

constexpr std::uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  // Rounding a NaN could carry into its sign.
  const std::uint32_t rounded =
      value != value ? bits | 0x400000U : bits + 0x7fffU + ((bits >> 16U) & 1U);
  return static_cast<std::uint16_t>(rounded >> 16U);
}

/// The bits below the sign of a finite `magnitude` in a format with that mantissa width and bias.
template <unsigned Mantissa, unsigned Bias>
constexpr std::uint32_t narrow_magnitude(float magnitude) {
  constexpr unsigned dropped = 23 - Mantissa;
  const auto bits = std::bit_cast<std::uint32_t>(magnitude);
  // Adding a float whose last place is the subnormal step lets the hardware do the rounding.
  constexpr std::uint32_t step_holder = (128 - Bias + dropped) << 23U;
  const std::uint32_t subnormal =
      std::bit_cast<std::uint32_t>(magnitude + std::bit_cast<float>(step_holder)) - step_holder;
  const std::uint32_t normal =
      (bits - ((127 - Bias) << 23U) + (1U << (dropped - 1)) - 1 + ((bits >> dropped) & 1U)) >>
      dropped;
  return bits < (128 - Bias) << 23U ? subnormal : normal;
}

/// The inverse of narrow_magnitude.
template <unsigned Mantissa, unsigned Bias>
constexpr float widen_magnitude(std::uint32_t bits) {
  return std::bit_cast<float>(bits << (23 - Mantissa)) * std::bit_cast<float>((254 - Bias) << 23U);
}

constexpr float from_fp16(std::uint16_t bits) {
  const std::uint32_t magnitude = bits & 0x7fffU;
  const std::uint32_t wide = std::bit_cast<std::uint32_t>(widen_magnitude<10, 15>(magnitude)) |
                             (magnitude >= 0x7c00 ? 0x7f800000U : 0);
  return std::bit_cast<float>(wide | (bits & 0x8000U) << 16U);
}

constexpr std::uint16_t to_fp16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7fffffffU;
  const std::uint32_t finite = narrow_magnitude<10, 15>(std::bit_cast<float>(magnitude));
  const std::uint32_t narrow = magnitude > 0x7f800000 ? 0x7e00 : finite < 0x7c00 ? finite : 0x7c00;
  return static_cast<std::uint16_t>(narrow | ((bits >> 16U) & 0x8000U));
}

/// E4M3FN has no infinity: its largest value is 448, and the code above that is NaN.
inline constexpr float fp8_max = 448;

constexpr float from_fp8(std::uint8_t bits) {
  const std::uint32_t magnitude = bits & 0x7fU;
  const std::uint32_t wide = magnitude == 0x7f
                                 ? 0x7fc00000
                                 : std::bit_cast<std::uint32_t>(widen_magnitude<3, 7>(magnitude));
  return std::bit_cast<float>(wide | (bits & 0x80U) << 24U);
}

/// Saturates at 448.
constexpr std::uint8_t to_fp8(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7fffffffU;
  const std::uint32_t finite = narrow_magnitude<3, 7>(std::bit_cast<float>(magnitude));
  const std::uint32_t narrow = magnitude > 0x7f800000 ? 0x7f : finite < 0x7e ? finite : 0x7e;
  return static_cast<std::uint8_t>(narrow | ((bits >> 24U) & 0x80U));
}

/// E2M1 has 0, 0.5, 1, 1.5, 2, 3, 4 and 6, and neither infinity nor NaN.
inline constexpr float fp4_max = 6;

/// Of the low four bits.
constexpr float from_fp4(std::uint32_t bits) {
  constexpr std::uint32_t halves = 0xc8643210U;
  const float magnitude = 0.5F * static_cast<float>(halves >> (4 * (bits & 7U)) & 0xfU);
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(magnitude) | (bits & 8U) << 28U);
}

/// The code of a magnitude x is the least of 2x, x + 2, x / 2 + 4 and 7, rounded. Adding 2^23 does
/// the rounding, and leaves the code in the low bits.
constexpr std::uint32_t fp4_of_magnitude(float magnitude) {
  const auto least = [](std::uint32_t bits, float other) {
    return std::bit_cast<std::uint32_t>(other) < bits ? std::bit_cast<std::uint32_t>(other) : bits;
  };
  const std::uint32_t code =
      least(std::bit_cast<std::uint32_t>(0x1p23F + 7), 2 * magnitude + 0x1p23F);
  return least(least(code, magnitude + (0x1p23F + 2)), 0.5F * magnitude + (0x1p23F + 4)) & 7U;
}

/// Saturates at 6.
constexpr std::uint8_t to_fp4(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return static_cast<std::uint8_t>(fp4_of_magnitude(std::bit_cast<float>(bits & 0x7fffffffU)) |
                                   (bits >> 28U & 8U));
}

/// E8M0 is the powers of two from 2^-127, and then NaN.
constexpr float from_e8m0(std::uint8_t bits) {
  const std::uint32_t mantissa = bits == 0 || bits == 0xff ? 0x400000U : 0;
  return std::bit_cast<float>(std::uint32_t{bits} << 23U | mantissa);
}

/// Saturates.
constexpr std::int32_t to_int32(float value) {
  // Below 2^23, adding and removing 2^23 leaves the nearest whole number; above, all are whole.
  const float shift = value < 0 ? -0x1p23F : 0x1p23F;
  const float whole = value > -0x1p23F && value < 0x1p23F ? (value + shift) - shift : value;
  if (whole >= 0x1p31F) return INT32_MAX;
  return whole >= -0x1p31F ? static_cast<std::int32_t>(whole) : INT32_MIN;
}

}  // namespace moebench
