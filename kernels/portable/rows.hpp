#pragma once

#include <Kokkos_Core.hpp>
#include <cstring>

#include "base/minifloat.hpp"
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

struct CastRows {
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
      std::uint16_t most = 0;
      for (std::size_t i = first; i < end; ++i) {
        const std::uint16_t magnitude = values[i] & 0x7fffU;
        most = magnitude > most ? magnitude : most;
      }
      const float amax = from_bf16(most) > fp8_least_amax ? from_bf16(most) : fp8_least_amax;
      const float factor = fp8_max / amax;
      for (std::size_t i = first; i < end; ++i) codes[i] = to_fp8(from_bf16(values[i]) * factor);
      const float scale = amax / fp8_max;
      std::memcpy(codes + codes_end + first / fp8_block * sizeof scale, &scale, sizeof scale);
    }
    for (std::size_t i = hidden; i < codes_end; ++i) codes[i] = 0;
  }
};

template <class Space, class Functor>
void for_each_row(const Space& space, const char* label, std::size_t count,
                  const Functor& functor) {
  using Policy = Kokkos::RangePolicy<Space, Kokkos::IndexType<std::size_t>>;
  Kokkos::parallel_for(label, Policy(space, 0, count), functor);
}

}  // namespace moebench::portable
