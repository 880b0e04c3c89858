// How each element type is widened for arithmetic and narrowed again. Included once a target.
#if defined(MOEBENCH_CODECS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef MOEBENCH_CODECS_INL
#undef MOEBENCH_CODECS_INL
#else
#define MOEBENCH_CODECS_INL
#endif

#include <cmath>

#include "base/minifloat.hpp"
#include "kernels/cpu/vectors_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace moebench::cpu::HWY_NAMESPACE {

// A codec moves two vectors of `Wide` at a time. Their lane order is its own, which elementwise
// arithmetic cannot see. widen() and shorten() do the same for the single elements of a tail.

template <class T>
struct PlainCodec {
  using Element = T;
  using Wide = T;
  using Vector = hn::Vec<Tag<T>>;

  static HWY_INLINE void load(const std::byte* from, Vector& a, Vector& b) {
    a = get(Tag<T>(), from);
    b = get(Tag<T>(), from + vector_bytes(Tag<T>()));
  }
  template <bool Streaming>
  static HWY_INLINE void store(Vector a, Vector b, std::byte* to) {
    put<Streaming>(a, Tag<T>(), to);
    put<Streaming>(b, Tag<T>(), to + vector_bytes(Tag<T>()));
  }
  static T widen(T value) { return value; }
  static T shorten(T value) { return value; }
};

struct Int32AsFloatCodec {
  using Element = std::int32_t;
  using Wide = float;
  using Integers = Tag<std::int32_t>;

  static HWY_INLINE void load(const std::byte* from, FloatVector& a, FloatVector& b) {
    a = hn::ConvertTo(Floats(), get(Integers(), from));
    b = hn::ConvertTo(Floats(), get(Integers(), from + vector_bytes(Integers())));
  }
  template <bool Streaming>
  static HWY_INLINE void store(FloatVector a, FloatVector b, std::byte* to) {
    PlainCodec<std::int32_t>::store<Streaming>(to_integers(a), to_integers(b), to);
  }
  static float widen(std::int32_t value) { return static_cast<float>(value); }
  static std::int32_t shorten(float value) { return to_int32(value); }

 private:
  static HWY_INLINE hn::Vec<Integers> to_integers(FloatVector values) {
#if HWY_TARGET == HWY_SCALAR
    // Highway's scalar rounding adds a half, which is wrong from 2^23 on.
    return hn::Set(Integers(), shorten(hn::GetLane(values)));
#else
    return hn::NearestInt(values);
#endif
  }
};

/// Even elements are the low halves of words and odd ones the high halves: no shuffle is needed.
struct Bf16Codec {
  using Element = std::uint16_t;
  using Wide = float;

  static HWY_INLINE void load(const std::byte* from, FloatVector& a, FloatVector& b) {
    const auto pairs = get(Words(), from);
    a = hn::BitCast(Floats(), hn::ShiftLeft<16>(pairs));
    b = hn::BitCast(Floats(), hn::And(pairs, hn::Set(Words(), 0xffff0000U)));
  }
  template <bool Streaming>
  static HWY_INLINE void store(FloatVector a, FloatVector b, std::byte* to) {
    const auto high = hn::And(rounded(b), hn::Set(Words(), 0xffff0000U));
    put<Streaming>(hn::Or(hn::ShiftRight<16>(rounded(a)), high), Words(), to);
  }
  static float widen(std::uint16_t bits) { return from_bf16(bits); }
  static std::uint16_t shorten(float value) { return to_bf16(value); }

 private:
  /// Highway's own conversion truncates. NaNs survive, as those made from BF16 have no low bits.
  static HWY_INLINE WordVector rounded(FloatVector values) {
    const Words d;
    const auto bits = hn::BitCast(d, values);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(d, 1));
    return hn::Add(hn::Add(bits, hn::Set(d, 0x7fff)), odd);
  }
};

struct Fp16Codec {
  using Element = std::uint16_t;
  using Wide = float;

  static float widen(std::uint16_t bits) { return from_fp16(bits); }
  static std::uint16_t shorten(float value) { return to_fp16(value); }

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  using Halves = hn::Rebind<hwy::float16_t, Floats>;
  using HalfBits = hn::Rebind<std::uint16_t, Floats>;

  static HWY_INLINE void load(const std::byte* from, FloatVector& a, FloatVector& b) {
    const HalfBits d;
    a = hn::PromoteTo(Floats(), hn::BitCast(Halves(), get(d, from)));
    b = hn::PromoteTo(Floats(), hn::BitCast(Halves(), get(d, from + vector_bytes(d))));
  }
  template <bool Streaming>
  static HWY_INLINE void store(FloatVector a, FloatVector b, std::byte* to) {
    const HalfBits d;
    put<Streaming>(hn::BitCast(d, hn::DemoteTo(Halves(), a)), d, to);
    put<Streaming>(hn::BitCast(d, hn::DemoteTo(Halves(), b)), d, to + vector_bytes(d));
  }
#else
  // Without F16C, Highway's conversion truncates and knows no infinity.
  static HWY_INLINE void load(const std::byte* from, FloatVector& a, FloatVector& b) {
    const auto pairs = get(Words(), from);
    a = from_high_half(hn::ShiftLeft<16>(pairs));
    b = from_high_half(pairs);
  }
  template <bool Streaming>
  static HWY_INLINE void store(FloatVector a, FloatVector b, std::byte* to) {
    put<Streaming>(hn::Or(hn::ShiftRight<16>(to_high_half(a)), to_high_half(b)), Words(), to);
  }

 private:
  static HWY_INLINE FloatVector from_high_half(WordVector bits) {
    const Floats d;
    const auto shifted = hn::ShiftRight<3>(hn::And(bits, hn::Set(Words(), 0x7fff0000U)));
    const auto magnitude = hn::Mul(hn::BitCast(d, shifted), hn::Set(d, 0x1p112F));
    const auto special =
        hn::IfThenElseZero(hn::Ge(magnitude, hn::Set(d, 65536)), hn::Set(d, INFINITY));
    return hn::CopySignToAbs(hn::Or(magnitude, special), hn::BitCast(d, bits));
  }
  static HWY_INLINE WordVector to_high_half(FloatVector values) {
    const Tag<std::int32_t> d;
    const auto sign = hn::And(hn::BitCast(Words(), values), hn::Set(Words(), 0x80000000U));
    const auto magnitude = hn::Xor(values, hn::BitCast(Floats(), sign));
    const auto finite = hn::Min(narrow_magnitudes<10, 15>(magnitude), hn::Set(d, 0x7c00));
    const auto nan = hn::Gt(hn::BitCast(d, magnitude), hn::Set(d, 0x7f800000));
    const auto code = hn::BitCast(Words(), hn::IfThenElse(nan, hn::Set(d, 0x7e00), finite));
    return hn::Or(hn::ShiftLeft<16>(code), sign);
  }
#endif
};

}  // namespace moebench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
