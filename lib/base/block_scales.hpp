#pragma once

#include <cstddef>

#include "base/minifloat.hpp"
#include "moebench/types.hpp"

// The scales of the block formats that BlockFormat defines, for the host and for GPUs.

namespace moebench {

/// An FP8 block is scaled as if its largest magnitude were at least this.
inline constexpr float fp8_least_amax = 1e-4F;

/// The E8M0 scale of an MX block. Adding to the bits of its BF16 `amax` carries into the exponent
/// just where the mantissa is above that of the largest code.
constexpr std::uint8_t mx_scale(std::uint32_t amax, bool fp4) {
  const int exponent = (static_cast<int>(amax) + 0x7f - to_bf16(fp4 ? fp4_max : fp8_max)) >> 7U;
  return static_cast<std::uint8_t>(exponent > -127 ? exponent + 127 : 0);
}

/// One over an MX block's scale, which is exact.
constexpr float mx_factor(std::uint8_t scale) {
  return std::bit_cast<float>((254U - scale) << 23U);
}

constexpr std::uint8_t nvfp4_scale(float amax, float tensor_scale) {
  return to_fp8(amax / fp4_max / tensor_scale);
}

/// What the codes of a block are multiplied by. `scales` are its row's.
constexpr float block_scale(Dtype dtype, const std::byte* scales, std::size_t block,
                            float tensor_scale) {
  const auto byte = [&](std::size_t at) { return static_cast<std::uint8_t>(scales[at]); };
  if (dtype == Dtype::nvfp4) return from_fp8(byte(block)) * tensor_scale;
  if (dtype != Dtype::fp8) return from_e8m0(byte(block));
  std::uint32_t bits = 0;
  for (std::size_t i = 0; i < 4; ++i) bits |= std::uint32_t{byte(4 * block + i)} << (8 * i);
  return std::bit_cast<float>(bits);
}

/// Calls `use` with the block format as its template argument.
template <class Use>
void with_block_format(Dtype dtype, const Use& use) {
  switch (dtype) {
    case Dtype::mxfp8:
      return use.template operator()<Dtype::mxfp8>();
    case Dtype::mxfp4:
      return use.template operator()<Dtype::mxfp4>();
    case Dtype::nvfp4:
      return use.template operator()<Dtype::nvfp4>();
    default:
      return use.template operator()<Dtype::fp8>();
  }
}

}  // namespace moebench
