#pragma once

#include <array>
#include <bit>
#include <type_traits>

#include "base/minifloat.hpp"
#include "kernels/cuda/vectors.cuh"
#include "moebench/types.hpp"

namespace moebench::cuda {

// A codec turns a vector into the `count` values that arithmetic is done on, and back.

template <class Element, class WideType = Element>
struct PlainCodec {
  using Wide = WideType;
  static constexpr int count = vector_bytes / sizeof(Element);
  using Values = std::array<Wide, count>;

  static __device__ __forceinline__ Values widen(Vector vector) {
    const auto elements = std::bit_cast<std::array<Element, count>>(vector);
    Values values;
#pragma unroll
    for (int i = 0; i < count; ++i) values[i] = static_cast<Wide>(elements[i]);
    return values;
  }

  static __device__ __forceinline__ Vector narrow(const Values& values) {
    std::array<Element, count> elements;
#pragma unroll
    for (int i = 0; i < count; ++i) {
      if constexpr (std::is_integral_v<Element> && std::is_floating_point_v<Wide>) {
        elements[i] = to_int32(values[i]);
      } else {
        elements[i] = static_cast<Element>(values[i]);
      }
    }
    return std::bit_cast<Vector>(elements);
  }
};

template <Dtype Type>
struct PairCodec {
  using Wide = float;
  static constexpr int count = 8;
  using Values = std::array<float, count>;

  static __device__ __forceinline__ Values widen(Vector vector) {
    Values values;
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const auto bits = static_cast<std::uint16_t>(vector.words[i / 2] >> (i % 2 * 16));
      values[i] = Type == Dtype::bf16 ? from_bf16(bits) : widen_fp16(bits);
    }
    return values;
  }

  static __device__ __forceinline__ Vector narrow(const Values& values) {
    Vector vector;
#pragma unroll
    for (int i = 0; i < count; i += 2) {
      vector.words[i / 2] = Type == Dtype::bf16 ? to_bf16_pair(values[i], values[i + 1])
                                                : to_fp16_pair(values[i], values[i + 1]);
    }
    return vector;
  }
};

using Bf16Codec = PairCodec<Dtype::bf16>;
using Fp16Codec = PairCodec<Dtype::fp16>;

/// Calls `use` with the codec that sums a layer's values in FP32.
template <class Use>
cudaError_t with_sum_codec(Dtype dtype, Use use) {
  switch (dtype) {
    case Dtype::bf16:
      return use(Bf16Codec());
    case Dtype::fp16:
      return use(Fp16Codec());
    case Dtype::fp32:
      return use(PlainCodec<float>());
    case Dtype::int32:
      return use(PlainCodec<std::int32_t, float>());
    default:
      return cudaErrorInvalidValue;
  }
}

}  // namespace moebench::cuda
