// Casting BF16 to E2M1 codes. Included once a target.
#if defined(MOEBENCH_FP4_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef MOEBENCH_FP4_INL
#undef MOEBENCH_FP4_INL
#else
#define MOEBENCH_FP4_INL
#endif

#include <array>

#include "base/minifloat.hpp"
#include "kernels/cpu/vectors_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace moebench::cpu::HWY_NAMESPACE {

// A code is the number of midpoints that a magnitude has passed. Comparing BF16 bits with those
// needs no division, and has twice the lanes of FP32.

/// What doubling adds to the bits of a normal BF16 value.
inline constexpr std::uint32_t bf16_octave = 128;
/// Repeats 16 bits in a word, which is cheaper to broadcast.
inline constexpr std::uint32_t both_halves = 0x10001;

/// The midpoints 0.25, 0.75, 1.25 and 1.75 under the scales `least` times 1, 1 + 1/8 and so on.
/// The other midpoints are the last two doubled. A quarter of `least` must be a normal float.
template <std::size_t Mantissas>
struct Fp4Midpoints {
  HWY_INLINE explicit Fp4Midpoints(float least) {
    for (int i = 0; i < int{Mantissas}; ++i) {
      const float scale = (1 + static_cast<float>(i) / 8) * least;
      // The last bits below the midpoint. One that is hit exactly belongs to the even code.
      const auto last_below = [&](float midpoint, bool even_is_above) HWY_ATTR {
        const std::uint32_t nearest =
            (std::bit_cast<std::uint32_t>(midpoint * scale) + 0x8000) >> 16U;
        const float quotient = std::bit_cast<float>(nearest << 16U) / scale;
        return nearest - ((even_is_above ? quotient >= midpoint : quotient > midpoint) ? 1 : 0);
      };
      last_of_code_0[i] = last_below(0.25F, false) * both_halves;
      last_of_code_1[i] = last_below(0.75F, true) * both_halves;
      octave_below_code_3[i] = (last_below(1.25F, false) + 1 - bf16_octave) * both_halves;
      octave_below_code_4[i] = (last_below(1.75F, true) + 1 - bf16_octave) * both_halves;
    }
  }

  std::array<std::uint32_t, Mantissas> last_of_code_0;
  std::array<std::uint32_t, Mantissas> last_of_code_1;
  std::array<std::uint32_t, Mantissas> octave_below_code_3;
  std::array<std::uint32_t, Mantissas> octave_below_code_4;
};

/// Takes any scale, at a fraction of the speed. One of zero gives zeros.
HWY_NOINLINE inline void divide_to_fp4(std::byte* codes, const std::byte* values, std::size_t count,
                                       float scale) {
  for (std::size_t i = 0; i < count / 2; ++i) {
    std::uint16_t pair[2];
    std::memcpy(pair, values + 4 * i, sizeof pair);
    const auto code = [&](float value) { return to_fp4(scale == 0 ? value * 0 : value / scale); };
    codes[i] = static_cast<std::byte>(code(from_bf16(pair[0])) | code(from_bf16(pair[1])) << 4U);
  }
}

#if HWY_TARGET != HWY_SCALAR
/// The codes of a vector of BF16 `bits`, whose scale is one of those of the `midpoints` with
/// `octaves` added to its BF16 bits.
template <class D, class Midpoints>
HWY_INLINE hn::Vec<D> compare_to_fp4(D d, hn::Vec<D> bits, const Midpoints& midpoints,
                                     std::size_t mantissa, std::uint32_t octaves) {
  const hn::RebindToSigned<D> integers;
  const auto all = [&](std::uint32_t word) HWY_ATTR {
    return hn::BitCast(d, hn::Set(hn::Repartition<std::uint32_t, D>(), word));
  };
  const auto magnitude = hn::SaturatedSub(hn::And(bits, hn::Set(d, 0x7fff)), all(octaves));
  const auto doublings = [&](const auto& from) HWY_ATTR {
    return hn::BitCast(integers,
                       hn::ShiftRight<7>(hn::SaturatedSub(magnitude, all(from[mantissa]))));
  };
  const auto minus_one_above = [&](const auto& last) HWY_ATTR {
    return hn::VecFromMask(integers, hn::Gt(hn::BitCast(integers, magnitude),
                                            hn::BitCast(integers, all(last[mantissa]))));
  };
  const auto passed = hn::Sub(
      hn::Add(doublings(midpoints.octave_below_code_3), doublings(midpoints.octave_below_code_4)),
      hn::Add(minus_one_above(midpoints.last_of_code_0),
              minus_one_above(midpoints.last_of_code_1)));
  const auto sign = hn::And(hn::ShiftRight<12>(bits), hn::Set(d, 8));
  return hn::Or(hn::BitCast(d, hn::Min(passed, hn::Set(integers, 7))), sign);
}

/// Stores the four vectors of 16-bit codes from `first` on as one of nibbles. `codes_at` gives the
/// vector that starts at a value.
template <class D, class Codes>
HWY_INLINE void pack_fp4(D d, std::byte* to, std::size_t first, const Codes& codes_at) {
  const hn::Repartition<std::uint8_t, D> bytes;
  const auto low_bytes = [&](hn::Vec<D> low, hn::Vec<D> high) HWY_ATTR {
    return hn::BitCast(d, hn::ConcatEven(bytes, hn::BitCast(bytes, high), hn::BitCast(bytes, low)));
  };
  const auto paired = [&](std::size_t at) HWY_ATTR {
    const auto two = low_bytes(codes_at(at), codes_at(at + hn::Lanes(d)));
    return hn::Or(two, hn::ShiftRight<4>(two));
  };
  put(low_bytes(paired(first), paired(first + 2 * hn::Lanes(d))), d, to + first / 2);
}
#endif

}  // namespace moebench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
