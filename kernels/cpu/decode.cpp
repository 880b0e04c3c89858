#include <array>
#include <cmath>

#include "base/block_scales.hpp"
#include "base/blocks.hpp"
#include "kernels/cpu/casts.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/decode.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace moebench::cpu::HWY_NAMESPACE {

/// `codes` has the sign at bit `Mantissa` + `Exponent` of each lane, and anything above it.
template <unsigned Exponent, unsigned Mantissa, class D>
HWY_INLINE hn::Vec<D> widen_codes(D d, hn::Vec<hn::RebindToSigned<D>> codes) {
  const hn::RebindToSigned<D> integers;
  const auto ones = hn::Set(integers, (1 << (Exponent + Mantissa)) - 1);
  auto magnitude = widen_magnitudes<Mantissa, (1U << (Exponent - 1)) - 1>(d, hn::And(codes, ones));
  if constexpr (Exponent == 4) {
    const auto nan = hn::RebindMask(d, hn::Eq(hn::And(codes, ones), ones));
    magnitude = hn::IfThenElse(nan, hn::Set(d, NAN), magnitude);
  }
  return hn::CopySignToAbs(magnitude,
                           hn::BitCast(d, hn::ShiftLeft<31 - Exponent - Mantissa>(codes)));
}

template <Dtype Type>
HWY_INLINE void decode_block(float* values, const std::byte* codes, float scale) {
  // A word has eight FP4 codes.
  const hn::CappedTag<float, is_fp4(Type) ? 8 : most_words> d;
  const hn::RebindToSigned<decltype(d)> integers;
  for (std::size_t i = 0; i < block_format(Type).block; i += hn::Lanes(d)) {
    if constexpr (is_fp4(Type)) {
      const hn::RebindToUnsigned<decltype(d)> words;
      std::uint32_t word = 0;
      std::memcpy(&word, codes + i / 8 * 4, sizeof word);
      const auto nibbles =
          hn::Shr(hn::Set(words, word >> (i % 8 * 4)), hn::ShiftLeft<2>(hn::Iota(words, 0)));
      hn::StoreU(hn::Mul(widen_codes<2, 1>(d, hn::BitCast(integers, nibbles)), hn::Set(d, scale)),
                 d, values + i);
    } else {
      const auto bytes = get(hn::Rebind<std::uint8_t, decltype(d)>(), codes + i);
      hn::StoreU(hn::Mul(widen_codes<4, 3>(d, hn::PromoteTo(integers, bytes)), hn::Set(d, scale)),
                 d, values + i);
    }
  }
}

void decode_row(float* values, const std::byte* row, const MoeShape& shape) {
  with_block_format(shape.dtype, [&]<Dtype Type>() HWY_ATTR {
    constexpr std::size_t block = block_format(Type).block;
    constexpr std::size_t per_byte = block_format(Type).codes_per_byte;
    const std::byte* scales = row + shape.scales_offset();
    const std::size_t whole = shape.hidden / block;
    for (std::size_t i = 0; i < whole; ++i) {
      decode_block<Type>(values + i * block, row + i * block / per_byte,
                         block_scale(Type, scales, i, shape.tensor_scale));
    }
    const std::size_t rest = shape.hidden % block;
    if (rest == 0) return;
    std::array<std::byte, block / per_byte> padded{};
    std::array<float, block> last{};
    std::memcpy(padded.data(), row + whole * padded.size(), ceil_div(rest, per_byte));
    decode_block<Type>(last.data(), padded.data(),
                       block_scale(Type, scales, whole, shape.tensor_scale));
    std::memcpy(values + whole * block, last.data(), rest * sizeof(float));
  });
}

}  // namespace moebench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace moebench::cpu {

HWY_EXPORT(decode_row);

void decode_row(float* values, const std::byte* row, const MoeShape& shape) {
  HWY_DYNAMIC_DISPATCH(decode_row)(values, row, shape);
}

}  // namespace moebench::cpu
#endif
