// Vector helpers. Highway includes this once for each target, hence the toggled guard.
#if defined(MOEBENCH_VECTORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef MOEBENCH_VECTORS_INL
#undef MOEBENCH_VECTORS_INL
#else
#define MOEBENCH_VECTORS_INL
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace moebench::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr std::size_t line_bytes = 64;
/// How far ahead of its use a line is prefetched.
inline constexpr std::size_t lead_bytes = 1024;
inline constexpr std::size_t most_words = line_bytes / 4;

/// Vectors are at most a cache line, so that whole lines can be streamed.
template <class T>
using Tag = hn::CappedTag<T, line_bytes / sizeof(T)>;
using Words = Tag<std::uint32_t>;
using Floats = Tag<float>;
using WordVector = hn::Vec<Words>;
using FloatVector = hn::Vec<Floats>;

template <class D>
HWY_INLINE std::size_t vector_bytes(D d) {
  return hn::Lanes(d) * sizeof(hn::TFromD<D>);
}

HWY_INLINE std::size_t bytes_to_line(const std::byte* address) {
  return (line_bytes - reinterpret_cast<std::uintptr_t>(address) % line_bytes) % line_bytes;
}

/// Loads from any address.
template <class D>
HWY_INLINE hn::Vec<D> get(D d, const std::byte* from) {
#if HWY_TARGET == HWY_SCALAR
  hn::TFromD<D> lane;
  std::memcpy(&lane, from, sizeof lane);
  return hn::Set(d, lane);
#else
  return hn::LoadU(d, reinterpret_cast<const hn::TFromD<D>*>(from));
#endif
}

/// Stores to any address, or streams to an aligned one.
template <bool Streaming = false, class D>
HWY_INLINE void put(hn::Vec<D> vector, D d, std::byte* to) {
#if HWY_TARGET == HWY_SCALAR
  const auto lane = hn::GetLane(vector);
  std::memcpy(to, &lane, vector_bytes(d));
#else
  if constexpr (Streaming) {
    hn::Stream(vector, d, reinterpret_cast<hn::TFromD<D>*>(to));
  } else {
    hn::StoreU(vector, d, reinterpret_cast<hn::TFromD<D>*>(to));
  }
#endif
}

/// The vector form of moebench::narrow_magnitude.
template <unsigned Mantissa, unsigned Bias>
HWY_INLINE hn::Vec<Tag<std::int32_t>> narrow_magnitudes(FloatVector magnitude) {
  const Tag<std::int32_t> d;
  constexpr int dropped = 23 - Mantissa;
  const auto bits = hn::BitCast(d, magnitude);
  const auto step_holder = hn::Set(d, (128 - Bias + dropped) << 23U);
  const auto subnormal =
      hn::Sub(hn::BitCast(d, hn::Add(magnitude, hn::BitCast(Floats(), step_holder))), step_holder);
  const auto odd = hn::And(hn::ShiftRight<dropped>(bits), hn::Set(d, 1));
  const auto offset = hn::Set(d, static_cast<int>((127 - Bias) << 23U) - (1 << (dropped - 1)) + 1);
  const auto normal = hn::ShiftRight<dropped>(hn::Add(hn::Sub(bits, offset), odd));
  return hn::IfThenElse(hn::Lt(bits, hn::Set(d, (128 - Bias) << 23U)), subnormal, normal);
}

/// The vector form of moebench::widen_magnitude. It makes no subnormal floats, which can be slow.
template <unsigned Mantissa, unsigned Bias, class D>
HWY_INLINE hn::Vec<D> widen_magnitudes(D d, hn::Vec<hn::RebindToSigned<D>> bits) {
  const auto rebias = hn::Set(hn::RebindToSigned<D>(), (127 - Bias) << 23U);
  const auto normal = hn::BitCast(d, hn::Add(hn::ShiftLeft<23 - Mantissa>(bits), rebias));
  const auto least_normal = hn::Set(d, 2.0F / (1U << Bias));
  return hn::Min(normal, hn::Sub(hn::Add(normal, normal), least_normal));
}

}  // namespace moebench::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
