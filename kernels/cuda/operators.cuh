#pragma once

#include "kernels/cuda/codecs.cuh"
#include "kernels/cuda/collectives.hpp"

// The arithmetic of a Reduction.

namespace moebench::cuda {

template <Redop Op, class Wide>
__device__ __forceinline__ Wide apply(Wide a, Wide b) {
  if constexpr (Op == Redop::min) {
    return b < a ? b : a;
  } else if constexpr (Op == Redop::max) {
    return a < b ? b : a;
  } else if constexpr (std::is_integral_v<Wide>) {
    // Signed overflow is undefined; unsigned wraps.
    const auto x = static_cast<std::make_unsigned_t<Wide>>(a);
    const auto y = static_cast<std::make_unsigned_t<Wide>>(b);
    return static_cast<Wide>(Op == Redop::prod ? x * y : x + y);
  } else {
    return Op == Redop::prod ? a * b : a + b;
  }
}

template <Redop Op, class Wide, std::size_t Count>
__device__ __forceinline__ void fold_as(std::array<Wide, Count>& totals,
                                        const std::array<Wide, Count>& values) {
#pragma unroll
  for (std::size_t i = 0; i < Count; ++i) totals[i] = apply<Op>(totals[i], values[i]);
}

/// One branch for a vector costs little, and saves a kernel for each operator.
template <class Values>
__device__ __forceinline__ void fold(Redop op, Values& totals, const Values& values) {
  if (op == Redop::sum || op == Redop::avg) return fold_as<Redop::sum>(totals, values);
  if (op == Redop::prod) return fold_as<Redop::prod>(totals, values);
  if (op == Redop::min) return fold_as<Redop::min>(totals, values);
  fold_as<Redop::max>(totals, values);
}

template <class Codec>
__device__ __forceinline__ Vector result_of(Redop op, typename Codec::Values totals, int divisor) {
  if constexpr (std::is_floating_point_v<typename Codec::Wide>) {
    if (op == Redop::avg) {
#pragma unroll
      for (int i = 0; i < Codec::count; ++i)
        totals[i] /= static_cast<typename Codec::Wide>(divisor);
    }
  }
  return Codec::narrow(totals);
}

/// Calls `use` with the reduction's codec, unless there is no such reduction.
template <class Use>
cudaError_t with_codec_of(const Reduction& reduction, Use use) {
  if (reduction.op == Redop::avg && is_integer(reduction.dtype)) return cudaErrorInvalidValue;
  switch (reduction.dtype) {
    case Dtype::int8:
      return use(PlainCodec<std::int8_t, std::int32_t>());
    case Dtype::uint8:
      return use(PlainCodec<std::uint8_t, std::int32_t>());
    case Dtype::int32:
      return use(PlainCodec<std::int32_t>());
    case Dtype::int64:
      return use(PlainCodec<std::int64_t>());
    case Dtype::fp16:
      return use(Fp16Codec());
    case Dtype::bf16:
      return use(Bf16Codec());
    case Dtype::fp32:
      return use(PlainCodec<float>());
    case Dtype::fp64:
      return use(PlainCodec<double>());
    default:
      return cudaErrorInvalidValue;
  }
}

}  // namespace moebench::cuda
