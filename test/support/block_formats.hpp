#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

#include "moebench/types.hpp"

// The block formats in plain arithmetic, sharing no code with the kernels.
// analysis/tests/test_block_formats.py holds this to the ml_dtypes package.
namespace moebench::reference {

using Bytes = std::vector<std::byte>;

inline constexpr Dtype block_formats[] = {Dtype::fp8, Dtype::mxfp8, Dtype::mxfp4, Dtype::nvfp4};

struct Minifloat {
  int mantissa_bits;
  int least_exponent;
  unsigned sign;
  float largest;

  unsigned code(float value) const {
    const float magnitude = std::min(std::abs(value), largest);
    const int exponent = std::max(std::ilogb(magnitude), least_exponent);
    const auto steps = std::lrint(std::ldexp(magnitude, mantissa_bits - exponent));
    return ((exponent - least_exponent) << mantissa_bits) + steps +
           (std::signbit(value) ? sign : 0);
  }

  float value(unsigned code) const {
    const int field = std::max(static_cast<int>(code % sign) >> mantissa_bits, 1) - 1;
    const auto steps = static_cast<float>(code % sign - (field << mantissa_bits));
    const float magnitude = std::ldexp(steps, field + least_exponent - mantissa_bits);
    return std::copysign(magnitude > largest ? NAN : magnitude, code >= sign ? -1.0F : 1.0F);
  }
};

inline constexpr Minifloat e4m3{3, -6, 0x80, 448};
inline constexpr Minifloat e2m1{1, 0, 0x8, 6};

inline float scale_in(const std::byte* row, std::size_t block, const MoeShape& shape) {
  const std::byte* scales = row + shape.scales_offset();
  if (shape.dtype == Dtype::fp8) {
    float scale = 0;
    std::memcpy(&scale, scales + 4 * block, 4);
    return scale;
  }
  const int code = static_cast<int>(scales[block]);
  if (shape.dtype == Dtype::nvfp4) return e4m3.value(code) * shape.tensor_scale;
  return code == 255 ? NAN : std::ldexp(1.0F, code - 127);
}

inline void cast_block(std::byte* row, std::size_t block, const std::vector<float>& values,
                       const MoeShape& shape) {
  const Minifloat& type = is_fp4(shape.dtype) ? e2m1 : e4m3;
  const BlockFormat format = block_format(shape.dtype);
  std::byte* scale_at = row + shape.scales_offset() + block * format.scale_bytes;
  float amax = shape.dtype == Dtype::fp8 ? 1e-4F : 0;
  for (const float value : values) amax = std::max(amax, std::abs(value));
  if (shape.dtype == Dtype::fp8) {
    const float scale = amax / 448;
    std::memcpy(scale_at, &scale, 4);
  } else if (shape.dtype == Dtype::nvfp4) {
    *scale_at = static_cast<std::byte>(e4m3.code(amax / 6 / shape.tensor_scale));
  } else {
    int code = 0;
    while (std::ldexp(double{type.largest}, code - 127) < amax) ++code;
    *scale_at = static_cast<std::byte>(code);
  }
  const float scale = scale_in(row, block, shape);
  std::size_t i = block * format.block;
  for (const float value : values) {
    const float quotient = scale == 0 ? value * 0 : value / scale;
    const unsigned code = type.code(shape.dtype == Dtype::fp8 ? value * (448 / amax) : quotient);
    row[i / format.codes_per_byte] |=
        static_cast<std::byte>(code << (i % format.codes_per_byte * 4));
    ++i;
  }
}

/// A token as dispatch delivers it.
inline Bytes as_dispatched(const std::byte* token, const MoeShape& shape) {
  if (!shape.casts()) return {token, token + shape.value_row_bytes()};
  Bytes row(shape.dispatch_row_bytes());
  const std::size_t size = block_format(shape.dtype).block;
  std::vector<float> values;
  for (std::size_t i = 0; i < shape.hidden; ++i) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, token + 2 * i, 2);
    values.push_back(std::bit_cast<float>(std::uint32_t{bits} << 16U));
    if (values.size() < size && i + 1 < shape.hidden) continue;
    cast_block(row.data(), i / size, values, shape);
    values.clear();
  }
  return row;
}

inline std::vector<float> decoded(const std::byte* row, const MoeShape& shape) {
  const BlockFormat format = block_format(shape.dtype);
  std::vector<float> values(shape.hidden);
  for (std::size_t i = 0; i < shape.hidden; ++i) {
    const auto byte = static_cast<unsigned>(row[i / format.codes_per_byte]);
    const float code =
        is_fp4(shape.dtype) ? e2m1.value(byte >> (i % 2 * 4) & 15U) : e4m3.value(byte);
    values[i] = code * scale_in(row, i / format.block, shape);
  }
  return values;
}

/// A token with every finite BF16 value: in order, which gives every scale, and then scrambled, so
/// that most codes are subnormal or zero. Then come blocks of zeros, and blocks whose first value
/// fixes the scale, which gives every code and every tie. The last two scales have no exact
/// inverse.
inline Bytes hard_token() {
  std::vector<std::uint16_t> values;
  for (const std::uint32_t step : {1U, 40503U}) {
    for (std::uint32_t i = 0; i < 0x10000; ++i)
      values.push_back((i * step & 0x7f80U) == 0x7f80U ? 0 : static_cast<std::uint16_t>(i * step));
  }
  values.insert(values.end(), 128, 0x8000);
  for (const float amax : {448.0F, 6.0F, 6 * 1.75F, 6 * 1.875F}) {
    const auto first = static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(amax) >> 16U);
    for (std::uint16_t bits = first - 20 * 128; bits <= first || values.size() % 128 != 0; ++bits) {
      if (values.size() % 16 == 0) values.insert(values.end(), 2, first);
      values.insert(values.end(), {std::min(bits, first),
                                   static_cast<std::uint16_t>(std::min(bits, first) | 0x8000U)});
    }
  }
  const auto* bytes = reinterpret_cast<const std::byte*>(values.data());
  return {bytes, bytes + 2 * values.size()};
}

}  // namespace moebench::reference
