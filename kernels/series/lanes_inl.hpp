// Vector helpers. Highway includes this once for each target, hence the toggled guard.
#if defined(MOEBENCH_LANES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef MOEBENCH_LANES_INL
#undef MOEBENCH_LANES_INL
#else
#define MOEBENCH_LANES_INL
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace moebench::tuned::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr std::size_t line_floats = 16;

/// Vectors are at most a cache line, which bounds the arrays that hold their lanes.
template <class T>
using Tag = hn::CappedTag<T, line_floats * sizeof(float) / sizeof(T)>;

/// FP32 values as lanes of either width.
template <class D>
HWY_INLINE hn::Vec<D> load_floats(D d, const float* from) {
  if constexpr (std::is_same_v<hn::TFromD<D>, float>) {
    return hn::LoadU(d, from);
  } else {
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<float, D>(), from));
  }
}

template <class D>
HWY_INLINE double lane_sum(D d, hn::Vec<D> lanes) {
  return hn::GetLane(hn::SumOfLanes(d, lanes));
}

/// The hardware's prefetcher stops at each page. The address may lie beyond the buffer, where a
/// prefetch does nothing but pointer arithmetic would be undefined.
HWY_INLINE void fetch_ahead(const float* from) {
  constexpr std::uintptr_t lead_bytes = 4096;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(from) + lead_bytes),
                     0, 2);
}

}  // namespace moebench::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
