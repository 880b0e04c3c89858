#include "kernels/cpu/casts.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/block_scales.hpp"
#include "base/shape.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/casts.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/streaming_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace moebench::cpu::HWY_NAMESPACE {

constexpr std::size_t block_bytes = 2 * fp8_block;
/// What a cast does between two turns of the stream.
constexpr std::size_t step_values = fp8_block;

HWY_INLINE void prefetch_step(const std::byte* values) {
  for (std::size_t i = 0; i < 2 * step_values; i += line_bytes)
    hwy::Prefetch(values + 2 * lead_bytes + i);
}

template <std::size_t Count>
HWY_INLINE std::uint16_t block_amax(const std::byte* values) {
  // Magnitudes order as their bits do, so both halves of a word are compared in one instruction.
  const Tag<std::int16_t> d;
  auto most = hn::Zero(d);
  for (std::size_t at = 0; at < 2 * Count; at += vector_bytes(d)) {
    most = hn::Max(most, hn::And(get(d, values + at), hn::Set(d, 0x7fff)));
  }
  return static_cast<std::uint16_t>(hn::GetLane(hn::MaxOfLanes(d, most)));
}

HWY_INLINE float fp8_amax(const std::byte* values) {
  return std::max(from_bf16(block_amax<fp8_block>(values)), fp8_least_amax);
}

/// The code of a magnitude of up to 448, in the low half of each word. The high half is junk.
HWY_INLINE hn::Vec<Tag<std::int32_t>> code_of(FloatVector magnitude) {
  const Tag<std::int32_t> d;
  constexpr int least_exponent = 121;
  const auto power = hn::Max(hn::And(hn::BitCast(d, magnitude), hn::Set(d, 0x7f800000)),
                             hn::Set(d, least_exponent << 23U));
  // Adding 2^20 times that power rounds to E4M3's step, and leaves the count of steps in the low
  // bits. The even constant among those bits takes the bias off the exponent that is added next.
  const auto holder = hn::Add(power, hn::Set(d, (20 << 23U) + 0x10000 - 8 * least_exponent));
  const auto steps = hn::BitCast(d, hn::Add(magnitude, hn::BitCast(Floats(), holder)));
  return hn::Add(steps, hn::ShiftRight<20>(power));
}

template <std::size_t Count>
HWY_INLINE void cast_to_e4m3(std::byte* codes, const std::byte* values, float by) {
  const Tag<std::int32_t> d;
  const hn::Rebind<std::uint16_t, Words> pairs_of_codes;
  const auto factor = hn::Set(Floats(), by);
  for (std::size_t at = 0; at < 2 * Count; at += vector_bytes(d)) {
    const auto pairs = get(Words(), values + at);
    const auto even = hn::ShiftLeft<16>(hn::And(pairs, hn::Set(Words(), 0x7fffU)));
    const auto odd = hn::And(pairs, hn::Set(Words(), 0x7fff0000U));
    // No product passes 448 by more than a rounding error, so none needs saturating.
    const auto low = code_of(hn::Mul(hn::BitCast(Floats(), even), factor));
    const auto high = code_of(hn::Mul(hn::BitCast(Floats(), odd), factor));
    const auto signs = hn::Or(hn::And(hn::ShiftRight<8>(pairs), hn::Set(Words(), 0x80U)),
                              hn::And(hn::ShiftRight<16>(pairs), hn::Set(Words(), 0x8000U)));
    const auto both = hn::And(hn::Or(low, hn::ShiftLeft<8>(high)), hn::Set(d, 0xffff));
    put(hn::DemoteTo(pairs_of_codes, hn::Or(both, hn::BitCast(d, signs))), pairs_of_codes,
        codes + at / 2);
  }
}

/// The vector form of fp4_of_magnitude(), with junk in the top byte of each word.
template <class D>
HWY_INLINE auto e2m1_of(D d, hn::Vec<D> x) {
  const auto fine = hn::MulAdd(x, hn::Set(d, 2), hn::Set(d, 0x1p23F));
  const auto middle = hn::Add(x, hn::Set(d, 0x1p23F + 2));
  const auto coarse = hn::MulAdd(x, hn::Set(d, 0.5F), hn::Set(d, 0x1p23F + 4));
  const auto least = hn::Min(hn::Min(fine, middle), hn::Min(coarse, hn::Set(d, 0x1p23F + 7)));
  return hn::BitCast(hn::RebindToUnsigned<D>(), least);
}

/// MXFP4 multiplies `by` a power of two. NVFP4 divides, since a rounded reciprocal would miss ties.
template <Dtype Type>
HWY_INLINE void cast_to_e2m1(std::byte* codes, const std::byte* values, float by) {
  constexpr std::size_t count = block_format(Type).block;
  const hn::CappedTag<std::uint32_t, count / 2> d;
  const hn::Rebind<float, decltype(d)> floats;
  const hn::Rebind<std::uint8_t, decltype(d)> bytes;
  const auto code = [&](auto high_halves) HWY_ATTR {
    const auto x = hn::BitCast(floats, hn::And(high_halves, hn::Set(d, 0x7fff0000U)));
    const auto scale = hn::Set(floats, by);
    return e2m1_of(floats, Type == Dtype::nvfp4 ? hn::Div(x, scale) : hn::Mul(x, scale));
  };
  for (std::size_t at = 0; at < 2 * count; at += vector_bytes(d)) {
    const auto pairs = get(d, values + at);
    const auto signs = hn::And(hn::ShiftRight<12>(pairs), hn::Set(d, 0x80008U));
    const auto halves =
        hn::Or(hn::Or(code(hn::ShiftLeft<16>(pairs)), signs), hn::ShiftLeft<16>(code(pairs)));
    put(hn::TruncateTo(bytes, hn::Or(halves, hn::ShiftRight<12>(halves))), bytes, codes + at / 4);
  }
}

/// Casts an FP8 row a block at a time.
class Fp8Cast {
 public:
  HWY_INLINE Fp8Cast(std::byte* row, const std::byte* values, const MoeShape& shape)
      : row_(row),
        scales_(row + shape.scales_offset()),
        values_(values),
        whole_(shape.hidden / fp8_block),
        rest_(shape.hidden % fp8_block),
        amax_(whole_ > 0 ? fp8_amax(values) : 0) {}

  HWY_INLINE void step() {
    if (block_ == whole_) return;
    const std::byte* values = values_ + block_ * block_bytes;
    prefetch_step(values);
    // Finding the next maximum first keeps its long chain of latency off the cast's path.
    const float amax = amax_;
    if (block_ + 1 < whole_) amax_ = fp8_amax(values + block_bytes);
    cast_to_e4m3<fp8_block>(row_ + block_ * fp8_block, values, fp8_max / amax);
    put_scale(block_++, amax);
  }

  HWY_INLINE void finish() {
    while (block_ < whole_) step();
    if (rest_ == 0) return;
    std::array<std::byte, block_bytes> padded{};
    std::array<std::byte, fp8_block> codes{};
    std::memcpy(padded.data(), values_ + whole_ * block_bytes, 2 * rest_);
    const float amax = fp8_amax(padded.data());
    cast_to_e4m3<fp8_block>(codes.data(), padded.data(), fp8_max / amax);
    std::memcpy(row_ + whole_ * fp8_block, codes.data(), round_up(rest_, sizeof(float)));
    put_scale(whole_, amax);
  }

 private:
  HWY_INLINE void put_scale(std::size_t block, float amax) {
    const float scale = amax / fp8_max;
    std::memcpy(scales_ + block * sizeof scale, &scale, sizeof scale);
  }

  std::byte* row_;
  std::byte* scales_;
  const std::byte* values_;
  std::size_t whole_;
  std::size_t rest_;
  float amax_;
  std::size_t block_ = 0;
};

#if HWY_TARGET != HWY_SCALAR
/// Lane i has the largest magnitudes among the even and among the odd values of the i-th `Pairs`
/// pairs. Folding whole vectors together costs far less than a reduction for each small block.
template <std::size_t Pairs>
HWY_INLINE WordVector fold_maxima(const std::byte* values) {
  const Words d;
  if constexpr (Pairs == 1) {
    return hn::And(get(d, values), hn::Set(d, 0x7fff7fffU));
  } else {
    const Tag<std::int16_t> halves;
    const auto low = fold_maxima<Pairs / 2>(values);
    const auto high = fold_maxima<Pairs / 2>(values + Pairs / 2 * vector_bytes(d));
    return hn::BitCast(d, hn::Max(hn::BitCast(halves, hn::ConcatEven(d, high, low)),
                                  hn::BitCast(halves, hn::ConcatOdd(d, high, low))));
  }
}
#endif

/// The FP32 bits of the largest magnitudes of as many blocks as there are lanes.
template <std::size_t Block>
HWY_INLINE hn::Vec<Tag<std::int32_t>> amax_of_blocks(const std::byte* values) {
  const Tag<std::int32_t> d;
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(d, block_amax<Block>(values) << 16U);
#else
  const auto both = hn::BitCast(d, fold_maxima<Block / 2>(values));
  return hn::Max(hn::ShiftLeft<16>(both), hn::And(both, hn::Set(d, 0x7fff0000)));
#endif
}

/// Casts a row whose scales are single bytes. They are found for a group of blocks at a time.
template <Dtype Type>
class SmallBlockCast {
 public:
  HWY_INLINE SmallBlockCast(std::byte* row, const std::byte* values, const MoeShape& shape)
      : row_(row),
        scales_(row + shape.scales_offset()),
        values_(values),
        whole_(shape.hidden / group * group),
        rest_(shape.hidden % group),
        tensor_scale_(shape.tensor_scale) {}

  HWY_INLINE void step() {
    if (done_ == whole_) return;
    const std::byte* values = values_ + 2 * done_;
    prefetch_step(values);
    if (done_ % group == 0) find_scales(scales_ + done_ / block, values);
    cast_step(row_ + done_ / per_byte, values, &by_[done_ % group / block]);
    done_ += step_values;
  }

  HWY_INLINE void finish() {
    while (done_ < whole_) step();
    if (rest_ == 0) return;
    std::array<std::byte, 2 * group> padded{};
    std::array<std::byte, group / per_byte> codes{};
    std::array<std::byte, group / block> scales{};
    std::memcpy(padded.data(), values_ + 2 * whole_, 2 * rest_);
    find_scales(scales.data(), padded.data());
    for (std::size_t i = 0; i < rest_; i += step_values)
      cast_step(&codes[i / per_byte], &padded[2 * i], &by_[i / block]);
    std::memcpy(row_ + whole_ / per_byte, codes.data(), round_up(ceil_div(rest_, per_byte), 4));
    std::memcpy(scales_ + whole_ / block, scales.data(), round_up(ceil_div(rest_, block), 4));
  }

 private:
  static constexpr std::size_t block = block_format(Type).block;
  static constexpr std::size_t per_byte = block_format(Type).codes_per_byte;
  static constexpr std::size_t group = most_words * block;

  /// The vector form of mx_scale() and nvfp4_scale().
  HWY_NOINLINE void find_scales(std::byte* scales, const std::byte* values) {
    const Tag<std::int32_t> d;
    const Floats f;
    const hn::Rebind<std::uint8_t, Words> bytes;
    for (std::size_t i = 0; i < most_words; i += hn::Lanes(d)) {
      const auto amax = amax_of_blocks<block>(values + 2 * block * i);
      auto code = amax;
      if constexpr (Type == Dtype::nvfp4) {
        const auto tensor = hn::Set(f, tensor_scale_);
        const auto exact = hn::Div(hn::Div(hn::BitCast(f, amax), hn::Set(f, fp4_max)), tensor);
        code = hn::And(code_of(hn::Min(exact, hn::Set(f, fp8_max))), hn::Set(d, 0xff));
        const auto scale = hn::Mul(widen_magnitudes<3, 7>(f, code), tensor);
        // A block too small for any scale becomes zeros.
        hn::StoreU(hn::IfThenElse(hn::Eq(scale, hn::Zero(f)), hn::Set(f, INFINITY), scale), f,
                   &by_[i]);
      } else {
        constexpr auto largest = std::bit_cast<std::int32_t>(is_fp4(Type) ? fp4_max : fp8_max);
        const auto exponent = hn::ShiftRight<23>(hn::Add(amax, hn::Set(d, 0x7fffff - largest)));
        code = hn::Max(hn::Add(exponent, hn::Set(d, 127)), hn::Zero(d));
        hn::StoreU(hn::BitCast(f, hn::ShiftLeft<23>(hn::Sub(hn::Set(d, 254), code))), f, &by_[i]);
      }
      put(hn::DemoteTo(bytes, code), bytes, scales + i);
    }
  }

  static HWY_INLINE void cast_step(std::byte* codes, const std::byte* values, const float* by) {
    for (std::size_t i = 0; i < step_values; i += block) {
      if constexpr (is_fp4(Type)) {
        cast_to_e2m1<Type>(codes + i / 2, values + 2 * i, by[i / block]);
      } else {
        cast_to_e4m3<block>(codes + i, values + 2 * i, by[i / block]);
      }
    }
  }

  std::byte* row_;
  std::byte* scales_;
  const std::byte* values_;
  std::size_t whole_;
  std::size_t rest_;
  float tensor_scale_;
  std::size_t done_ = 0;
  std::array<float, most_words> by_{};
};

void stream_while_casting(std::span<std::byte* const> destinations,
                          std::span<const std::byte> ready, std::byte* row, const std::byte* values,
                          const MoeShape& shape) {
  with_block_format(shape.dtype, [&]<Dtype Type>() HWY_ATTR {
    std::conditional_t<Type == Dtype::fp8, Fp8Cast, SmallBlockCast<Type>> cast(row, values, shape);
    const std::size_t lines_a_step =
        destinations.size() * step_values / block_format(Type).codes_per_byte / line_bytes;
    std::size_t lines = 0;
    stream_to_all(destinations, 0, ready.data(), ready.size(), [&]() HWY_ATTR {
      if (++lines < lines_a_step) return;
      lines = 0;
      cast.step();
    });
    cast.finish();
  });
}

}  // namespace moebench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace moebench::cpu {

HWY_EXPORT(stream_while_casting);

void cast_row(std::byte* row, const std::byte* values, const MoeShape& shape) {
  stream_while_casting({}, {}, row, values, shape);
}

void stream_while_casting(std::span<std::byte* const> destinations,
                          std::span<const std::byte> ready, std::byte* row, const std::byte* values,
                          const MoeShape& shape) {
  HWY_DYNAMIC_DISPATCH(stream_while_casting)(destinations, ready, row, values, shape);
}

}  // namespace moebench::cpu
#endif
