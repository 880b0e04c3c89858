#include "kernels/cpu/casts.hpp"

#include <algorithm>
#include <array>

#include "base/block_scales.hpp"
#include "base/shape.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/casts.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/fp4_inl.hpp"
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
template <class D>
HWY_INLINE hn::Vec<D> code_of(D d, hn::Vec<hn::Rebind<float, D>> magnitude) {
  constexpr int least_exponent = 121;
  const auto power = hn::Max(hn::And(hn::BitCast(d, magnitude), hn::Set(d, 0x7f800000)),
                             hn::Set(d, least_exponent << 23U));
  // Adding 2^20 times that power rounds to E4M3's step, and leaves the count of steps in the low
  // bits. The even constant among those bits takes the bias off the exponent that is added next.
  const auto holder = hn::Add(power, hn::Set(d, (20 << 23U) + 0x10000 - 8 * least_exponent));
  const auto steps =
      hn::BitCast(d, hn::Add(magnitude, hn::BitCast(hn::Rebind<float, D>(), holder)));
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
    const auto low = code_of(d, hn::Mul(hn::BitCast(Floats(), even), factor));
    const auto high = code_of(d, hn::Mul(hn::BitCast(Floats(), odd), factor));
    const auto signs = hn::Or(hn::And(hn::ShiftRight<8>(pairs), hn::Set(Words(), 0x80U)),
                              hn::And(hn::ShiftRight<16>(pairs), hn::Set(Words(), 0x8000U)));
    const auto both = hn::And(hn::Or(low, hn::ShiftLeft<8>(high)), hn::Set(d, 0xffff));
    put(hn::DemoteTo(pairs_of_codes, hn::Or(both, hn::BitCast(d, signs))), pairs_of_codes,
        codes + at / 2);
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
/// Folds `Count` vectors of pairs into one, keeping the largest magnitudes and the order of the
/// blocks, which are no shorter than a vector. That costs far less than a reduction of each block.
template <std::size_t Count, class D>
HWY_INLINE hn::Vec<D> fold_maxima(D d, const std::byte* values) {
  const hn::Repartition<std::int16_t, D> halves;
  const auto larger = [&](hn::Vec<D> one, hn::Vec<D> other) HWY_ATTR {
    return hn::BitCast(d, hn::Max(hn::BitCast(halves, one), hn::BitCast(halves, other)));
  };
  const std::byte* second = values + Count / 2 * vector_bytes(d);
  if constexpr (Count == 2) {
    // A load across the two vectors brings their inner halves without a shuffle.
    const auto outer = hn::ConcatUpperLower(d, get(d, second), get(d, values));
    const auto inner = get(d, values + vector_bytes(d) / 2);
    return larger(hn::And(outer, hn::Set(d, 0x7fff7fff)), hn::And(inner, hn::Set(d, 0x7fff7fff)));
  } else {
    const auto low = fold_maxima<Count / 2>(d, values);
    const auto high = fold_maxima<Count / 2>(d, second);
    return larger(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
  }
}
#endif

/// The FP32 bits of the largest magnitudes of as many blocks as there are lanes.
template <std::size_t Block, class D>
HWY_INLINE hn::Vec<D> amax_of_blocks(D d, const std::byte* values) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(d, block_amax<Block>(values) << 16U);
#else
  const auto both = fold_maxima<Block / 2>(d, values);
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
        tensor_scale_(shape.tensor_scale),
        midpoints_(from_e8m0(least_exponent) * (Type == Dtype::nvfp4 ? tensor_scale_ : 1)) {
    if (whole_ > 0) find_scales(scales_, values, 0);
  }

  HWY_INLINE void step() {
    if (done_ == whole_) return;
    const std::byte* values = values_ + 2 * done_;
    prefetch_step(values + 2 * group);
    // As for FP8, the next scales are found well before they are needed.
    if (const std::size_t next = done_ + group; done_ % group == 0 && next < whole_)
      find_scales(scales_ + next / block, values + 2 * group, next / block % slots);
    cast_step(row_ + done_ / per_byte, scales_ + done_ / block, values, done_ / block % slots);
    done_ += step_values;
  }

  HWY_INLINE void finish() {
    while (done_ < whole_) step();
    if (rest_ == 0) return;
    std::array<std::byte, 2 * group> padded{};
    std::array<std::byte, group / per_byte> codes{};
    std::array<std::byte, group / block> scales{};
    std::memcpy(padded.data(), values_ + 2 * whole_, 2 * rest_);
    find_scales(scales.data(), padded.data(), 0);
    for (std::size_t i = 0; i < rest_; i += step_values)
      cast_step(&codes[i / per_byte], &scales[i / block], &padded[2 * i], i / block);
    std::memcpy(row_ + whole_ / per_byte, codes.data(), round_up(ceil_div(rest_, per_byte), 4));
    std::memcpy(scales_ + whole_ / block, scales.data(), round_up(ceil_div(rest_, block), 4));
  }

 private:
  static constexpr std::size_t block = block_format(Type).block;
  static constexpr std::size_t per_byte = block_format(Type).codes_per_byte;
  /// Fills the widest vector with scales.
  static constexpr std::size_t group = 512;
  static constexpr std::size_t group_blocks = group / block;
  static constexpr std::size_t slots = 2 * group_blocks;
  /// The FP32 exponent of the least E4M3 scale, or of the least E8M0 one with normal midpoints.
  static constexpr int least_exponent = Type == Dtype::nvfp4 ? 127 - 9 : 3;

  /// The vector form of mx_scale() and nvfp4_scale(). It fills a group's slots from `slot` on.
  HWY_NOINLINE void find_scales(std::byte* scales, const std::byte* values, std::size_t slot) {
    const hn::CappedTag<std::int32_t, block / 2> d;
    const hn::Rebind<float, decltype(d)> f;
    const hn::Rebind<std::uint8_t, decltype(d)> bytes;
    // In one loop with the divisions, the chain of latency would be too long to overlap.
    for (std::size_t i = 0; i < group_blocks; i += hn::Lanes(d))
      hn::StoreU(amax_of_blocks<block>(d, values + 2 * block * i), d, &powers_[slot + i]);
    for (std::size_t i = 0; i < group_blocks; i += hn::Lanes(d)) {
      const auto amax = hn::LoadU(d, &powers_[slot + i]);
      auto code = amax;
      auto exponent = amax;
      if constexpr (Type == Dtype::nvfp4) {
        const auto exact =
            hn::Div(hn::Div(hn::BitCast(f, amax), hn::Set(f, fp4_max)), hn::Set(f, tensor_scale_));
        code = hn::And(code_of(d, hn::Min(exact, hn::Set(f, fp8_max))), hn::Set(d, 0xff));
        const auto bits = hn::BitCast(d, widen_magnitudes<3, 7>(f, code));
        hn::StoreU(hn::And(hn::ShiftRight<20>(bits), hn::Set(d, 7)), d, &mantissas_[slot + i]);
        // A block too small for any scale becomes zeros, as under a huge one.
        exponent =
            hn::IfThenElse(hn::Eq(code, hn::Zero(d)), hn::Set(d, 255), hn::ShiftRight<23>(bits));
      } else {
        constexpr auto largest = std::bit_cast<std::int32_t>(is_fp4(Type) ? fp4_max : fp8_max);
        const auto power = hn::ShiftRight<23>(hn::Add(amax, hn::Set(d, 0x7fffff - largest)));
        exponent = code = hn::Max(hn::Add(power, hn::Set(d, 127)), hn::Zero(d));
      }
      if constexpr (is_fp4(Type)) {
        const auto octaves = hn::ShiftLeft<7>(hn::Sub(exponent, hn::Set(d, least_exponent)));
        hn::StoreU(hn::Or(octaves, hn::ShiftLeft<16>(octaves)), d, &powers_[slot + i]);
      } else {
        hn::StoreU(hn::ShiftLeft<23>(hn::Sub(hn::Set(d, 254), exponent)), d, &powers_[slot + i]);
      }
      put(hn::DemoteTo(bytes, code), bytes, scales + i);
    }
  }

  HWY_INLINE void cast_step(std::byte* codes, const std::byte* scales, const std::byte* values,
                            std::size_t slot) const {
#if HWY_TARGET != HWY_SCALAR
    if constexpr (is_fp4(Type)) {
      const hn::CappedTag<std::uint16_t, block> d;
      for (std::size_t first = 0; first < step_values; first += 4 * hn::Lanes(d)) {
        pack_fp4(d, codes, first, [&](std::size_t at) HWY_ATTR {
          const std::size_t i = slot + at / block;
          return compare_to_fp4(d, get(d, values + 2 * at), midpoints_,
                                Type == Dtype::nvfp4 ? mantissas_[i] : 0, powers_[i]);
        });
      }
    }
#endif
    for (std::size_t i = 0; i < step_values / block; ++i) {
      std::byte* to = codes + i * block / per_byte;
      const std::byte* from = values + 2 * i * block;
      if constexpr (Type == Dtype::mxfp8) {
        cast_to_e4m3<block>(to, from, std::bit_cast<float>(powers_[slot + i]));
      } else if (HWY_TARGET == HWY_SCALAR || (Type == Dtype::mxfp4 && powers_[slot + i] < 0)) {
        divide_to_fp4(to, from, block, block_scale(Type, scales, i, tensor_scale_));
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
  Fp4Midpoints<Type == Dtype::nvfp4 ? 8 : 1> midpoints_;
  /// For two groups, each scale's mantissa and its power of two: in FP4 as octaves above the least,
  /// and in MXFP8 as the FP32 bits of its inverse.
  std::array<std::int32_t, slots> mantissas_;
  std::array<std::int32_t, slots> powers_;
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
