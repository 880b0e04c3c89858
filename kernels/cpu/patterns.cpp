#include "kernels/cpu/patterns.hpp"

#include <algorithm>
#include <array>

#include "base/minifloat.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/patterns.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace moebench::cpu::HWY_NAMESPACE {

/// pattern_word() of each lane's counter, which is the key plus the index times the step.
HWY_INLINE WordVector mix(WordVector counters) {
  const auto words = hn::Mul(hn::Xor(counters, hn::ShiftRight<15>(counters)),
                             hn::Set(Words(), pattern_multiplier));
  return hn::Xor(words, hn::ShiftRight<16>(words));
}

/// Compares `in` with the source's expected words and writes its written ones to `out`, in one
/// pass. Stops before the first vector that differs, and returns how many bytes it got through.
template <bool Compare, bool Write, class Source>
HWY_INLINE std::size_t sweep(const std::byte* in, std::byte* out, std::size_t bytes,
                             std::uint32_t key, const Source& source) {
  const Words d;
  const std::size_t step = vector_bytes(d);
  const auto advance = hn::Set(d, static_cast<std::uint32_t>(hn::Lanes(d)) * pattern_step);
  auto counters = hn::Add(hn::Set(d, key), hn::Mul(hn::Iota(d, 0), hn::Set(d, pattern_step)));
  std::size_t at = 0;
  for (; at + step <= bytes; at += step, counters = hn::Add(counters, advance)) {
    const auto expected = source.expected(mix(counters), at / 4);
    if constexpr (Compare) {
      hwy::Prefetch(in + at + 2 * lead_bytes);
      if (!hn::AllTrue(d, hn::Eq(get(d, in + at), expected))) return at;
    }
    if constexpr (Write) put(source.written(expected, at / 4), d, out + at);
  }
  if (at == bytes) return bytes;
  std::array<std::byte, line_bytes> tail{};
  const auto expected = source.expected(mix(counters), at / 4);
  if constexpr (Compare) {
    put(expected, d, tail.data());
    if (std::memcmp(tail.data(), in + at, bytes - at) != 0) return at;
  }
  if constexpr (Write) {
    put(source.written(expected, at / 4), d, tail.data());
    std::memcpy(out + at, tail.data(), bytes - at);
  }
  return bytes;
}

struct RawWords {
  static HWY_INLINE WordVector expected(WordVector random, std::size_t) { return random; }
  static HWY_INLINE WordVector written(WordVector words, std::size_t) { return words; }
};

/// Tokens, and what an expert makes of them. `SignsExpected` compares with the latter.
template <bool InBlocks, bool SignsExpected>
class TokenWords {
 public:
  TokenWords(const MoeShape& shape, RowPattern pattern)
      : bits_(token_bits(shape.dtype)),
        key_(pattern.key),
        block_shift_(std::countr_zero(block_format(shape.dtype).block / 2)) {
    const bool paired = size_of(shape.value_dtype()) == 2;
    // Inverting all but the lowest bit negates an odd integer.
    const std::uint32_t negation = shape.dtype == Dtype::int32 ? ~1U : 0x80000000U;
    for (std::size_t i = 0; i < sign_period; ++i) {
      const std::uint32_t pair = pattern.signs >> (2 * i % sign_period);
      flips_[i] =
          paired ? (pair & 1U) << 15U | (pair & 2U) << 30U : ((pattern.signs >> i) & 1U) * negation;
    }
  }

  HWY_INLINE WordVector expected(WordVector random, std::size_t word) const {
    const Words d;
    auto set = hn::Set(d, bits_.set);
    if constexpr (InBlocks) {
      const auto words = hn::Add(hn::Iota(d, 0), hn::Set(d, static_cast<std::uint32_t>(word)));
      const auto starts = hn::Eq(hn::And(words, hn::Set(d, (1U << block_shift_) - 1)), hn::Zero(d));
      random = hn::Or(random, hn::IfThenElseZero(starts, hn::Set(d, largest_magnitude)));
      // The widest vectors span two of the smallest blocks.
      const auto block = static_cast<std::uint32_t>(word >> block_shift_);
      set = hn::IfThenElse(hn::FirstN(d, 1U << block_shift_), set_of(block), set_of(block + 1));
    }
    const auto token = hn::Add(hn::And(random, hn::Set(d, bits_.keep)), set);
    return SignsExpected ? flipped(token, word) : token;
  }
  HWY_INLINE WordVector written(WordVector words, std::size_t word) const {
    return SignsExpected ? words : flipped(words, word);
  }

 private:
  HWY_INLINE WordVector set_of(std::uint32_t block) const {
    return hn::Set(Words(), bits_.set + block_exponent(key_, block) * 0x00800080U);
  }
  HWY_INLINE WordVector flipped(WordVector words, std::size_t word) const {
    return hn::Xor(words, hn::LoadU(Words(), flips_.data() + word % sign_period));
  }

  TokenBits bits_;
  std::uint32_t key_;
  int block_shift_;
  std::array<std::uint32_t, sign_period> flips_{};
};

void fill_pattern(std::span<std::byte> data, std::uint32_t key) {
  sweep<false, true>(nullptr, data.data(), data.size(), key, RawWords());
}

std::size_t check_pattern(std::span<const std::byte> data, std::uint32_t key) {
  return sweep<true, false>(data.data(), nullptr, data.size(), key, RawWords());
}

template <bool Compare, bool Write>
HWY_INLINE std::size_t sweep_row(const std::byte* in, std::byte* out, const MoeShape& shape,
                                 RowPattern pattern) {
  const std::size_t bytes = shape.value_row_bytes();
  if (shape.casts()) {
    return sweep<Compare, Write>(in, out, bytes, pattern.key,
                                 TokenWords<true, true>(shape, pattern));
  }
  return sweep<Compare, Write>(in, out, bytes, pattern.key,
                               TokenWords<false, true>(shape, pattern));
}

void fill_row(std::byte* row, const MoeShape& shape, RowPattern pattern) {
  sweep_row<false, true>(nullptr, row, shape, pattern);
}

std::size_t check_row(const std::byte* row, const MoeShape& shape, RowPattern pattern) {
  return sweep_row<true, false>(row, nullptr, shape, pattern);
}

/// Passes `use` the codes and the scales of the token's cast row, a stretch at a time.
template <class Use>
HWY_INLINE void for_each_stretch(const MoeShape& shape, std::uint32_t key, Use use) {
  constexpr std::size_t stretch = 256;
  const auto [codes_per_byte, block, scale_bytes] = block_format(shape.dtype);
  std::array<std::uint16_t, stretch> halves{};
  std::array<std::uint8_t, stretch> codes{};
  std::size_t codes_at = 0;
  std::size_t scales_at = shape.scales_offset();
  std::uint32_t blocks = 0;
  for (std::size_t first = 0; first < shape.hidden; first += stretch) {
    sweep<false, true>(nullptr, reinterpret_cast<std::byte*>(halves.data()), sizeof halves,
                       key + static_cast<std::uint32_t>(first / 2) * pattern_step, RawWords());
    const std::size_t count = std::min(stretch, shape.hidden - first);
    std::array<std::uint8_t, stretch / 16> scales{};
    std::size_t scaled = 0;
    for (std::size_t i = 0; i < count; i += block) {
      halves[i] |= largest_magnitude;
      const std::uint32_t scale = pattern_scale(shape.dtype, key, blocks++);
      for (std::size_t k = 0; k < scale_bytes; ++k) scales[scaled++] = scale >> (8 * k) & 0xffU;
    }
    std::size_t coded = count;
    if (codes_per_byte == 1) {
      for (std::size_t i = 0; i < stretch; ++i) codes[i] = pattern_code(false, halves[i]);
    } else {
      for (std::size_t i = 0; i < stretch / 2; ++i)
        codes[i] = pattern_code(true, halves[2 * i]) | pattern_code(true, halves[2 * i + 1]) << 4U;
      if (count % 2 == 1) codes[count / 2] &= 0xfU;
      coded = ceil_div(count, 2);
    }
    std::fill(codes.begin() + coded, codes.begin() + round_up(coded, 4), 0);
    use(codes_at, codes.data(), round_up(coded, 4));
    use(scales_at, scales.data(), round_up(scaled, 4));
    codes_at += coded;
    scales_at += scaled;
  }
}

void fill_dispatched(std::byte* row, const MoeShape& shape, std::uint32_t key) {
  if (!shape.casts()) return HWY_NAMESPACE::fill_row(row, shape, {key, 0});
  for_each_stretch(shape, key, [&](std::size_t at, const void* piece, std::size_t bytes) {
    std::memcpy(row + at, piece, bytes);
  });
}

std::size_t check_and_transform(const std::byte* row, std::byte* out, const MoeShape& shape,
                                RowPattern pattern) {
  if (!shape.casts()) {
    return sweep<true, true>(row, out, shape.value_row_bytes(), pattern.key,
                             TokenWords<false, false>(shape, pattern));
  }
  bool same = true;
  for_each_stretch(shape, pattern.key, [&](std::size_t at, const void* piece, std::size_t bytes) {
    same = same && std::memcmp(row + at, piece, bytes) == 0;
  });
  HWY_NAMESPACE::fill_row(out, shape, pattern);
  return same ? shape.dispatch_row_bytes() : 0;
}

/// Uses the scalar conversions, which the compiler vectorises, and not the codecs under test.
template <class Element, class Scale>
HWY_INLINE void scale_row(std::byte* row, std::size_t count, const SumPattern& pattern,
                          Scale scale) {
  std::array<float, sign_period> factors{};
  std::copy(pattern.factors.begin(), pattern.factors.end(), factors.begin());
  std::array<Element, sign_period> elements{};
  const auto scale_piece = [&](std::byte* piece, std::size_t bytes) HWY_ATTR {
    std::memcpy(elements.data(), piece, bytes);
    for (std::size_t i = 0; i < sign_period; ++i) elements[i] = scale(elements[i], factors[i]);
    std::memcpy(piece, elements.data(), bytes);
  };
  for (; count >= sign_period; count -= sign_period, row += sizeof elements) {
    scale_piece(row, sizeof elements);
  }
  scale_piece(row, count * sizeof(Element));
}

void fill_sum(std::byte* row, const MoeShape& shape, const SumPattern& pattern) {
  HWY_NAMESPACE::fill_row(row, shape, {pattern.key, 0});
  // Terms that cancel sum to +0, while a negative element times 0 is -0: hence the added zeros.
  switch (shape.value_dtype()) {
    case Dtype::bf16:
      return scale_row<std::uint16_t>(
          row, shape.hidden, pattern,
          [](std::uint16_t x, float factor) { return to_bf16(from_bf16(x) * factor + 0.0F); });
    case Dtype::fp16:
      return scale_row<std::uint16_t>(
          row, shape.hidden, pattern,
          [](std::uint16_t x, float factor) { return to_fp16(from_fp16(x) * factor + 0.0F); });
    case Dtype::fp32:
      return scale_row<float>(row, shape.hidden, pattern,
                              [](float x, float factor) { return x * factor + 0.0F; });
    default:
      return scale_row<std::int32_t>(row, shape.hidden, pattern, [](std::int32_t x, float factor) {
        return x * static_cast<std::int32_t>(factor);
      });
  }
}

}  // namespace moebench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace moebench::cpu {

HWY_EXPORT(fill_pattern);
HWY_EXPORT(check_pattern);
HWY_EXPORT(fill_row);
HWY_EXPORT(check_row);
HWY_EXPORT(fill_dispatched);
HWY_EXPORT(check_and_transform);
HWY_EXPORT(fill_sum);

void fill_pattern(std::span<std::byte> data, std::uint32_t key) {
  HWY_DYNAMIC_DISPATCH(fill_pattern)(data, key);
}

std::size_t check_pattern(std::span<const std::byte> data, std::uint32_t key) {
  return HWY_DYNAMIC_DISPATCH(check_pattern)(data, key);
}

void fill_row(std::byte* row, const MoeShape& shape, RowPattern pattern) {
  HWY_DYNAMIC_DISPATCH(fill_row)(row, shape, pattern);
}

std::size_t check_row(const std::byte* row, const MoeShape& shape, RowPattern pattern) {
  return HWY_DYNAMIC_DISPATCH(check_row)(row, shape, pattern);
}

void fill_dispatched(std::byte* row, const MoeShape& shape, std::uint32_t key) {
  HWY_DYNAMIC_DISPATCH(fill_dispatched)(row, shape, key);
}

std::size_t check_and_transform(const std::byte* row, std::byte* out, const MoeShape& shape,
                                RowPattern pattern) {
  return HWY_DYNAMIC_DISPATCH(check_and_transform)(row, out, shape, pattern);
}

void fill_sum(std::byte* row, const MoeShape& shape, const SumPattern& pattern) {
  HWY_DYNAMIC_DISPATCH(fill_sum)(row, shape, pattern);
}

}  // namespace moebench::cpu
#endif
