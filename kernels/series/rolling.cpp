#include <algorithm>
#include <array>

#include "kernels/series/pieces.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/series/rolling.cpp"
#include <hwy/foreach_target.h>

#include "kernels/series/lanes_inl.hpp"

// Nothing is ever subtracted: a window's sum is made only of its own squares, so it cannot drift or
// remember a value that has left.

HWY_BEFORE_NAMESPACE();
namespace moebench::tuned::HWY_NAMESPACE {

inline constexpr std::size_t widest_tiled = 512;
inline constexpr std::size_t tile = 1024;

/// A window as `runs` runs of `run` values and `rest` more, in about 2 sqrt(window) loads.
struct Split {
  std::size_t run;
  std::size_t runs;
  std::size_t rest;
};

constexpr Split split_of(std::size_t window) {
  Split best{1, window, 0};
  for (std::size_t run = 2; run * run <= window; ++run) {
    if (run + window / run + window % run < best.run + best.runs + best.rest)
      best = {run, window / run, window % run};
  }
  return best;
}

/// Any window in two additions a value. Windows that start in one block of `window` values are a
/// suffix of that block and a prefix of the next.
void sum_by_blocks(const float* values, std::size_t window, std::span<float> sums) {
  for (std::size_t first = 0; first < sums.size(); first += window) {
    const std::size_t end = std::min(first + window, sums.size());
    double suffix = 0;
    for (std::size_t i = first + window; i-- > first;) {
      suffix += static_cast<double>(values[i]) * values[i];
      if (i < end) sums[i] = static_cast<float>(suffix);
    }
    double prefix = 0;
    for (std::size_t i = first + 1; i < end; ++i) {
      prefix += static_cast<double>(values[i + window - 1]) * values[i + window - 1];
      sums[i] += static_cast<float>(prefix);
    }
  }
}

template <class D>
HWY_INLINE hn::Vec<D> add_squares(D d, const float* values, std::size_t count, hn::Vec<D> sum) {
  for (std::size_t i = 0; i < count; ++i) {
    const auto value = hn::LoadU(d, values + i);
    sum = hn::MulAdd(value, value, sum);
  }
  return sum;
}

template <class D>
HWY_INLINE hn::Vec<D> window_sums(D d, Split split, const float* values, const float* run_sums) {
  auto sum = hn::LoadU(d, run_sums);
  for (std::size_t i = 1; i < split.runs; ++i)
    sum = hn::Add(sum, hn::LoadU(d, run_sums + i * split.run));
  return add_squares(d, values + split.runs * split.run, split.rest, sum);
}

/// Needs a vector of sums or more. A last, partial vector is moved back over the one before it.
HWY_INLINE void sum_by_tiles(const float* values, Split split, std::span<float> sums, bool stream) {
  const Tag<float> d;
  const std::size_t lanes = hn::Lanes(d);
  alignas(64) std::array<float, tile + widest_tiled + 2 * line_floats> run_sums;
  for (std::size_t first = 0; first < sums.size();) {
    float* const out = &sums[first];
    const float* const in = values + first;
    const std::size_t head = floats_to_boundary(out, lanes);
    const std::size_t left = sums.size() - first;
    const std::size_t count = left < head + tile + lanes ? left : head + tile;
    const std::size_t last_run = count + (split.runs - 1) * split.run - lanes;
    for (std::size_t i = 0; i < last_run; i += lanes)
      hn::Store(add_squares(d, in + i, split.run, hn::Zero(d)), d, &run_sums[i]);
    hn::StoreU(add_squares(d, in + last_run, split.run, hn::Zero(d)), d, &run_sums[last_run]);

    if (head > 0) hn::StoreU(window_sums(d, split, in, run_sums.data()), d, out);
    std::size_t i = head;
    for (; i + lanes <= count; i += lanes) {
      fetch_ahead(in + i);
      const auto sum = window_sums(d, split, in + i, &run_sums[i]);
      if (stream) {
        hn::Stream(sum, d, out + i);
      } else {
        hn::Store(sum, d, out + i);
      }
    }
    if (i < count) {
      i = count - lanes;
      hn::StoreU(window_sums(d, split, in + i, &run_sums[i]), d, out + i);
    }
    first += count;
  }
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3

// Where a vector is a whole cache line, every unaligned load is two. So the usual window is built
// in registers, from sums of 2, 6 and 12 squares: 30 = 12 + 12 + 6.
static_assert(usual_window == 30);
using Line = hn::Vec<Tag<float>>;

/// The lanes from `By` on of two vectors in a row.
template <int By>
HWY_INLINE Line slide(Line first, Line second) {
  return Line{_mm512_castsi512_ps(_mm512_maskz_alignr_epi32(0xffff, _mm512_castps_si512(second.raw),
                                                            _mm512_castps_si512(first.raw), By))};
}

HWY_INLINE Line twos_at(const float* values) {
  const Line first = hn::LoadU(Tag<float>(), values);
  return add_squares(Tag<float>(), values + 1, 1, first * first);
}

HWY_INLINE Line sixes_at(const float* values) {
  return twos_at(values) + twos_at(values + 2) + twos_at(values + 4);
}

HWY_INLINE Line twelves_at(const float* values) { return sixes_at(values) + sixes_at(values + 6); }

/// For a series' ends. It rounds as the main loop does, so alignment changes no bit.
void sum_few(const float* values, std::size_t skipped, std::span<float> sums) {
  alignas(64) std::array<float, line_floats> lanes;
  hn::Store(twelves_at(values) + twelves_at(values + 12) + sixes_at(values + 24), Tag<float>(),
            lanes.data());
  std::copy_n(lanes.begin() + skipped, sums.size(), sums.begin());
}

void sum_usual_windows(const float* values, std::span<float> sums, bool stream) {
  // The main loop reads ahead, as far as the last of this many windows does.
  constexpr std::size_t reach = 4 * line_floats + 1 - (usual_window - 1);
  const Tag<float> d;
  // The last lines get plain stores, whose misses would hold up the streaming ones behind them.
  for (std::size_t i = 0; i < std::min<std::size_t>(3 * line_floats, sums.size()); i += line_floats)
    hwy::Prefetch(&sums.back() - i);
  std::size_t at = floats_to_boundary(sums.data(), line_floats);
  sum_few(values, 0, sums.first(at));
  if (at + reach <= sums.size()) {
    Line twelves = twelves_at(values + at);
    Line sixes = sixes_at(values + at + line_floats);
    Line twos = twos_at(values + at + 2 * line_floats);
    for (; at + reach <= sums.size(); at += line_floats) {
      fetch_ahead(values + at);
      const Line next_twos = twos_at(values + at + 3 * line_floats);
      const Line next_sixes = twos + slide<2>(twos, next_twos) + slide<4>(twos, next_twos);
      const Line next_twelves = sixes + slide<6>(sixes, next_sixes);
      const Line sum = twelves + slide<12>(twelves, next_twelves) + slide<8>(sixes, next_sixes);
      stream ? hn::Stream(sum, d, &sums[at]) : hn::Store(sum, d, &sums[at]);
      twos = next_twos;
      sixes = next_sixes;
      twelves = next_twelves;
    }
  }
  for (; at < sums.size(); at += line_floats) {
    const std::size_t first = std::min(at, sums.size() - line_floats);
    sum_few(values + first, at - first, sums.subspan(at, line_floats - (at - first)));
  }
}

#else

void sum_usual_windows(const float* values, std::span<float> sums, bool stream) {
  // A split that the compiler knows has its loops unrolled.
  constexpr Split usual = split_of(usual_window);
  sum_by_tiles(values, usual, sums, stream);
}

#endif

void rolling_sums(const float* values, std::size_t window, std::span<float> sums, bool stream) {
  if (window > widest_tiled || sums.size() < line_floats)
    return sum_by_blocks(values, window, sums);
  if (window == usual_window) return sum_usual_windows(values, sums, stream);
  sum_by_tiles(values, split_of(window), sums, stream);
}

}  // namespace moebench::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace moebench::tuned {

HWY_EXPORT(rolling_sums);

void rolling_sums(const float* values, std::size_t window, std::span<float> sums, bool stream) {
  HWY_DYNAMIC_DISPATCH(rolling_sums)(values, window, sums, stream);
}

void finish_rolling_sums() { hwy::FlushStream(); }

}  // namespace moebench::tuned
#endif
