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

/// An x86 core's prefetcher stops at the end of a page but follows many pages at once. So while 8
/// pages are read in order, the next 8 are asked for side by side, which reads memory a fifth
/// faster. They may lie beyond the buffer, where a prefetch is harmless but a pointer is undefined.
class Fetcher {
 public:
  static constexpr std::size_t lines = 8;

  /// For `lines` lines, of which `behind` come before `from`.
  HWY_INLINE explicit Fetcher(const float* from, std::size_t behind = 0)
      : near_(reinterpret_cast<std::uintptr_t>(from) - behind * line_bytes),
        far_(near_ - near_ % round + round + near_ % round / lines) {}

  HWY_INLINE void fetch([[maybe_unused]] std::size_t line) const {
#if HWY_ARCH_X86
    // NOLINTBEGIN(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<void*>(far_ + line * page), 0, 2);
    __builtin_prefetch(reinterpret_cast<void*>(near_ + (2 * lines + line) * line_bytes), 0, 3);
    // NOLINTEND(performance-no-int-to-ptr)
#endif
  }

 private:
  static constexpr std::uintptr_t line_bytes = line_floats * sizeof(float);
  static constexpr std::uintptr_t page = 4096;
  static constexpr std::uintptr_t round = lines * page;

  std::uintptr_t near_;
  [[maybe_unused]] std::uintptr_t far_;
};

/// The same for a loop that takes one line at a time.
HWY_INLINE void fetch_ahead(const float* from) {
  const std::size_t at = reinterpret_cast<std::uintptr_t>(from) / sizeof(float) / line_floats;
  Fetcher(from, at % Fetcher::lines).fetch(at % Fetcher::lines);
}

HWY_INLINE std::size_t floats_to_boundary(const float* from, std::size_t lanes) {
  return (lanes - reinterpret_cast<std::uintptr_t>(from) / sizeof(float) % lanes) % lanes;
}

}  // namespace moebench::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
