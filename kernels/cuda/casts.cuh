#pragma once

#include <cmath>

#include "base/block_scales.hpp"
#include "kernels/cuda/codecs.cuh"

// A warp's casts of BF16 values to the block formats. A lane takes the vectors of values that give
// one vector of codes. The scales come back as words, in the first lanes and in order.

namespace moebench::cuda {

/// Magnitudes order as their bits do.
__device__ __forceinline__ std::uint32_t bf16_amax(const Vector& one, const Vector& other) {
  std::uint32_t most = 0;
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const std::uint32_t bits = (i < 8 ? one : other).words[i / 2 % 4] >> (i % 2 * 16) & 0x7fffU;
    most = bits > most ? bits : most;
  }
  return most;
}

__device__ __forceinline__ std::uint32_t max_with_lane(std::uint32_t mine, int distance) {
  const std::uint32_t other = __shfl_xor_sync(all_lanes, mine, distance);
  return other > mine ? other : mine;
}

__device__ __forceinline__ std::uint32_t or_with_lane(std::uint32_t mine, int distance) {
  return mine | __shfl_xor_sync(all_lanes, mine, distance);
}

/// The words of scales in a line of E4M3 codes, with or without MX.
inline constexpr int e4m3_scale_words = line_bytes / fp8_block;

/// The scales are repeated through the lanes.
__device__ __forceinline__ std::uint32_t cast_to_e4m3(Vector& codes, const Vector* values,
                                                      bool mx) {
  std::uint32_t most = max_with_lane(bf16_amax(values[0], values[1]), 1);
  float factor = 0;
  std::uint32_t scales = 0;
  if (mx) {
    const std::uint8_t scale = mx_scale(most, false);
    factor = mx_factor(scale);
    scales = or_with_lane(or_with_lane(std::uint32_t{scale} << (lane() / 2 % 4 * 8), 2), 4);
  } else {
    most = max_with_lane(max_with_lane(most, 2), 4);
    const float amax = fmaxf(from_bf16(static_cast<std::uint16_t>(most)), fp8_least_amax);
    factor = fp8_max / amax;
    scales = std::bit_cast<std::uint32_t>(amax / fp8_max);
  }
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    const Bf16Codec::Values wide = Bf16Codec::widen(values[k / 2]);
    const int first = k % 2 * 4;
    codes.words[k] = to_fp8_pair(wide[first] * factor, wide[first + 1] * factor) |
                     to_fp8_pair(wide[first + 2] * factor, wide[first + 3] * factor) << 16U;
  }
  return __shfl_sync(all_lanes, scales, lane() % e4m3_scale_words * (warp_size / e4m3_scale_words));
}

template <class Scale>
__device__ __forceinline__ std::uint32_t e2m1_word(const Vector& values, Scale scale) {
  const Bf16Codec::Values wide = Bf16Codec::widen(values);
  std::uint32_t word = 0;
#pragma unroll
  for (int i = 0; i < 8; i += 2) word |= to_fp4_pair(scale(wide[i]), scale(wide[i + 1])) << (4 * i);
  return word;
}

/// A lane has one block.
__device__ __forceinline__ std::uint32_t cast_to_mxfp4(Vector& codes, const Vector (&values)[4]) {
  const std::uint32_t low = bf16_amax(values[0], values[1]);
  const std::uint32_t high = bf16_amax(values[2], values[3]);
  const std::uint8_t scale = mx_scale(low > high ? low : high, true);
  const float factor = mx_factor(scale);
#pragma unroll
  for (int k = 0; k < 4; ++k)
    codes.words[k] = e2m1_word(values[k], [&](float x) { return x * factor; });
  const std::uint32_t scales = std::uint32_t{scale} << (lane() % 4 * 8);
  return __shfl_sync(all_lanes, or_with_lane(or_with_lane(scales, 1), 2), 4 * lane() % warp_size);
}

/// A lane has two blocks.
__device__ __forceinline__ std::uint32_t cast_to_nvfp4(Vector& codes, const Vector (&values)[4],
                                                       float tensor_scale) {
  std::uint32_t scales = 0;
#pragma unroll
  for (int k = 0; k < 4; k += 2) {
    const auto amax = static_cast<std::uint16_t>(bf16_amax(values[k], values[k + 1]));
    const std::uint8_t scale = nvfp4_scale(from_bf16(amax), tensor_scale);
    scales |= std::uint32_t{scale} << (lane() % 2 * 16 + 4 * k);
    const float divisor = from_fp8(scale) * tensor_scale;
    const float inverse = scale == 0 ? 0 : 1 / divisor;
    // The reciprocal alone would miss ties. One correction by the remainder gives the quotient,
    // without the branch of a division; clamping first keeps every step finite.
    const auto divide = [&](float x) {
      const float magnitude = fminf(fabsf(x), fp4_max * divisor);
      const float rough = magnitude * inverse;
      return copysignf(fmaf(fmaf(-rough, divisor, magnitude), inverse, rough), x);
    };
    codes.words[k] = e2m1_word(values[k], divide);
    codes.words[k + 1] = e2m1_word(values[k + 1], divide);
  }
  return __shfl_sync(all_lanes, or_with_lane(scales, 1), 2 * lane() % warp_size);
}

}  // namespace moebench::cuda
