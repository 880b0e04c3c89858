#pragma once

#include <Kokkos_Core.hpp>
#include <cmath>
#include <cstring>

#include "base/block_scales.hpp"
#include "base/shape.hpp"

// Functors over rows for any execution space, in the API that Kokkos 3.4 to 5 have in common.

// A packaged build targets the oldest x86-64, which would halve the baseline's arithmetic speed.
// ThreadSanitizer cannot run the resolver that picks a clone.
#if defined(__x86_64__) && defined(__linux__) && !defined(__clang__) && !defined(__CUDACC__) && \
    !defined(__SANITIZE_THREAD__) && __GNUC__ >= 12
#define MOEBENCH_ROW_FUNCTION \
  __attribute__((target_clones("default", "arch=x86-64-v3", "arch=x86-64-v4"), flatten))
#else
#define MOEBENCH_ROW_FUNCTION KOKKOS_INLINE_FUNCTION
#endif

namespace moebench::portable {

struct ScatterRows {
  std::byte* to;
  const std::byte* from;
  const std::int32_t* places;
  std::size_t fanout;
  std::size_t row_bytes;

  KOKKOS_INLINE_FUNCTION void operator()(std::size_t i) const {
    if (places[i] < 0) return;
    std::memcpy(to + places[i] * row_bytes, from + i / fanout * row_bytes, row_bytes);
  }
};

struct GatherRows {
  std::byte* to;
  const std::byte* from;
  const std::int32_t* places;
  std::size_t row_bytes;

  KOKKOS_INLINE_FUNCTION void operator()(std::size_t i) const {
    std::memcpy(to + i * row_bytes, from + places[i] * row_bytes, row_bytes);
  }
};

template <Dtype Type>
struct SumRows {
  using Element = std::conditional_t<size_of(Type) == 2, std::uint16_t,
                                     std::conditional_t<Type == Dtype::fp32, float, std::int32_t>>;
  static constexpr std::size_t tile = 128;

  Element* sums;
  const Element* rows;
  const std::int32_t* places;
  const float* weights;
  std::size_t topk;
  std::size_t hidden;

  MOEBENCH_ROW_FUNCTION void operator()(std::size_t token) const {
    std::size_t first = 0;
    for (; first + tile <= hidden; first += tile) sum_tile(token, first, tile);
    if (first < hidden) sum_tile(token, first, hidden - first);
  }

  KOKKOS_FORCEINLINE_FUNCTION void sum_tile(std::size_t token, std::size_t first,
                                            std::size_t count) const {
    // The first term sets the totals, since clearing them takes as long as a few terms.
    float total[tile];
    bool begun = false;
    for (std::size_t k = token * topk; k < (token + 1) * topk; ++k) {
      if (places[k] < 0) continue;
      const Element* row = rows + places[k] * hidden + first;
      const float weight = weights[k];
      if (begun) {
        for (std::size_t i = 0; i < count; ++i) total[i] += weight * widen(row[i]);
      } else {
        for (std::size_t i = 0; i < count; ++i) total[i] = weight * widen(row[i]) + 0.0F;
      }
      begun = true;
    }
    Element* out = sums + token * hidden + first;
    if (begun) {
      for (std::size_t i = 0; i < count; ++i) out[i] = shorten(total[i]);
    } else {
      for (std::size_t i = 0; i < count; ++i) out[i] = 0;
    }
  }

  static KOKKOS_FORCEINLINE_FUNCTION float widen(Element element) {
    if constexpr (Type == Dtype::bf16) return from_bf16(element);
    if constexpr (Type == Dtype::fp16) return from_fp16(element);
    return static_cast<float>(element);
  }

  static KOKKOS_FORCEINLINE_FUNCTION Element shorten(float value) {
    if constexpr (Type == Dtype::bf16) return to_bf16(value);
    if constexpr (Type == Dtype::fp16) return to_fp16(value);
    if constexpr (Type == Dtype::int32) return to_int32(value);
    return static_cast<Element>(value);
  }
};

/// Magnitudes order as their bits do.
KOKKOS_FORCEINLINE_FUNCTION std::uint16_t bf16_amax(const std::uint16_t* values,
                                                    std::size_t count) {
  std::uint16_t most = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const std::uint16_t magnitude = values[i] & 0x7fffU;
    most = magnitude > most ? magnitude : most;
  }
  return most;
}

struct CastFp8Rows {
  std::uint8_t* rows;
  const std::uint16_t* tokens;
  std::size_t hidden;
  std::size_t row_bytes;

  MOEBENCH_ROW_FUNCTION void operator()(std::size_t token) const {
    std::uint8_t* codes = rows + token * row_bytes;
    const std::uint16_t* values = tokens + token * hidden;
    const std::size_t codes_end = round_up(hidden, sizeof(float));
    for (std::size_t first = 0; first < hidden; first += fp8_block) {
      const std::size_t end = first + fp8_block < hidden ? first + fp8_block : hidden;
      const std::uint16_t most = bf16_amax(values + first, end - first);
      const float amax = from_bf16(most) > fp8_least_amax ? from_bf16(most) : fp8_least_amax;
      const float factor = fp8_max / amax;
      for (std::size_t i = first; i < end; ++i) codes[i] = to_fp8(from_bf16(values[i]) * factor);
      const float scale = amax / fp8_max;
      std::memcpy(codes + codes_end + first / fp8_block * sizeof scale, &scale, sizeof scale);
    }
    for (std::size_t i = hidden; i < codes_end; ++i) codes[i] = 0;
  }
};

/// The formats whose scales are single bytes.
template <Dtype Type>
struct CastSmallBlocks {
  static constexpr std::size_t block = block_format(Type).block;
  static constexpr std::size_t per_byte = block_format(Type).codes_per_byte;
  /// Enough blocks for the loops over them to be vectorised.
  static constexpr std::size_t tile = 512;

  std::uint8_t* rows;
  const std::uint16_t* tokens;
  std::size_t hidden;
  std::size_t row_bytes;
  std::size_t scales_offset;
  float tensor_scale;

  MOEBENCH_ROW_FUNCTION void operator()(std::size_t token) const {
    std::uint8_t* row = rows + token * row_bytes;
    for (std::size_t first = 0; first < hidden; first += tile) {
      const std::size_t count = hidden - first < tile ? hidden - first : tile;
      std::uint16_t values[tile];
      std::uint8_t codes[tile / per_byte];
      std::uint8_t scales[tile / block];
      std::memcpy(values, tokens + token * hidden + first, 2 * count);
      for (std::size_t i = count; i < tile; ++i) values[i] = 0;
      cast_tile(codes, scales, values);
      std::memcpy(row + first / per_byte, codes, round_up(ceil_div(count, per_byte), 4));
      std::memcpy(row + scales_offset + first / block, scales, round_up(ceil_div(count, block), 4));
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION void cast_tile(std::uint8_t* codes, std::uint8_t* scales,
                                             const std::uint16_t* values) const {
    std::uint16_t amax[tile / block];
    for (std::size_t b = 0; b < tile / block; ++b) amax[b] = bf16_amax(values + b * block, block);
    float by[tile / block];
    for (std::size_t b = 0; b < tile / block; ++b) {
      if constexpr (Type == Dtype::nvfp4) {
        scales[b] = nvfp4_scale(from_bf16(amax[b]), tensor_scale);
        by[b] = scales[b] == 0 ? INFINITY : from_fp8(scales[b]) * tensor_scale;
      } else {
        scales[b] = mx_scale(amax[b], is_fp4(Type));
        by[b] = mx_factor(scales[b]);
      }
    }
    float scaled[tile];
    for (std::size_t b = 0; b < tile / block; ++b) {
      for (std::size_t i = b * block; i < (b + 1) * block; ++i)
        scaled[i] =
            Type == Dtype::nvfp4 ? from_bf16(values[i]) / by[b] : from_bf16(values[i]) * by[b];
    }
    for (std::size_t i = 0; i < tile / per_byte; ++i) {
      if constexpr (is_fp4(Type)) {
        codes[i] = to_fp4(scaled[2 * i]) | to_fp4(scaled[2 * i + 1]) << 4U;
      } else {
        codes[i] = to_fp8(scaled[i]);
      }
    }
  }
};

template <class Space, class Functor>
void for_each_row(const Space& space, const char* label, std::size_t count,
                  const Functor& functor) {
  using Policy = Kokkos::RangePolicy<Space, Kokkos::IndexType<std::size_t>>;
  Kokkos::parallel_for(label, Policy(space, 0, count), functor);
}

}  // namespace moebench::portable
