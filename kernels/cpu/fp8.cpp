#include "kernels/cpu/fp8.hpp"

#include <algorithm>
#include <array>

#include "base/dtype.hpp"
#include "base/shape.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/fp8.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/codecs_inl.hpp"
#include "kernels/cpu/streaming_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace moebench::cpu::HWY_NAMESPACE {

constexpr std::size_t block_bytes = 2 * fp8_block;

HWY_INLINE float block_amax(const std::byte* values) {
  // Magnitudes order as their bits do, so both halves of a word are compared in one instruction.
  const Tag<std::int16_t> d;
  auto most = hn::Zero(d);
  for (std::size_t at = 0; at < block_bytes; at += vector_bytes(d)) {
    most = hn::Max(most, hn::And(get(d, values + at), hn::Set(d, 0x7fff)));
  }
  const auto bits = static_cast<std::uint16_t>(hn::GetLane(hn::MaxOfLanes(d, most)));
  return std::max(from_bf16(bits), fp8_least_amax);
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

HWY_INLINE void cast_block(std::byte* codes, const std::byte* values, float amax) {
  const Tag<std::int32_t> d;
  const hn::Rebind<std::uint16_t, Words> pairs_of_codes;
  const auto factor = hn::Set(Floats(), fp8_max / amax);
  for (std::size_t at = 0; at < block_bytes; at += vector_bytes(d)) {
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

/// Casts a row a block at a time.
class RowCast {
 public:
  HWY_INLINE RowCast(std::byte* row, const std::byte* values, std::size_t hidden)
      : row_(row),
        scales_(row + round_up(hidden, sizeof(float))),
        values_(values),
        whole_(hidden / fp8_block),
        rest_(hidden % fp8_block),
        amax_(whole_ > 0 ? block_amax(values) : 0) {}

  HWY_INLINE void step() {
    if (block_ == whole_) return;
    const std::byte* values = values_ + block_ * block_bytes;
    for (std::size_t i = 0; i < block_bytes; i += line_bytes)
      hwy::Prefetch(values + 2 * lead_bytes + i);
    // Finding the next maximum first keeps its long chain of latency off the cast's path.
    const float amax = amax_;
    if (block_ + 1 < whole_) amax_ = block_amax(values + block_bytes);
    cast_block(row_ + block_ * fp8_block, values, amax);
    put_scale(block_++, amax);
  }

  HWY_INLINE void finish() {
    while (block_ < whole_) step();
    if (rest_ == 0) return;
    std::array<std::byte, block_bytes> padded{};
    std::array<std::byte, fp8_block> codes{};
    std::memcpy(padded.data(), values_ + whole_ * block_bytes, 2 * rest_);
    const float amax = block_amax(padded.data());
    cast_block(codes.data(), padded.data(), amax);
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

void cast_to_fp8(std::byte* row, const std::byte* values, std::size_t hidden) {
  RowCast(row, values, hidden).finish();
}

void stream_while_casting(std::span<std::byte* const> destinations,
                          std::span<const std::byte> ready, std::byte* row, const std::byte* values,
                          std::size_t hidden) {
  RowCast cast(row, values, hidden);
  // A block is two lines of the row.
  const std::size_t lines_a_block = destinations.size() * fp8_block / line_bytes;
  std::size_t lines = 0;
  stream_to_all(destinations, 0, ready.data(), ready.size(), [&] {
    if (++lines < lines_a_block) return;
    lines = 0;
    cast.step();
  });
  cast.finish();
}

}  // namespace moebench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace moebench::cpu {

HWY_EXPORT(cast_to_fp8);
HWY_EXPORT(stream_while_casting);

void cast_to_fp8(std::byte* row, const std::byte* values, std::size_t hidden) {
  HWY_DYNAMIC_DISPATCH(cast_to_fp8)(row, values, hidden);
}

void stream_while_casting(std::span<std::byte* const> destinations,
                          std::span<const std::byte> ready, std::byte* row, const std::byte* values,
                          std::size_t hidden) {
  HWY_DYNAMIC_DISPATCH(stream_while_casting)(destinations, ready, row, values, hidden);
}

}  // namespace moebench::cpu
#endif
