#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/series/pieces.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/series/realized.cpp"
#include <hwy/foreach_target.h>

#include "kernels/series/lanes_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace moebench::tuned::HWY_NAMESPACE {

HWY_INLINE void add_return(RealizedSums& sums, double r, double previous) {
  const double negative = std::min(r, 0.0);
  sums.bipower += std::abs(r * previous);
  sums.fourth += r * r * (r * r);
  sums.down += negative * r;
  sums.up += (r - negative) * r;
}

/// A line of ones between two of zeros: a window on it keeps the first or last values of a line.
inline constexpr auto line_filter = [] {
  std::array<float, 3 * line_floats> filter{};
  std::fill_n(filter.begin() + line_floats, line_floats, 1.0F);
  return filter;
}();

template <class D, class V>
HWY_INLINE void add_line(D d, const float* returns, const float* filter, V& bipower, V& fourth,
                         V& down, V& up) {
  for (std::size_t i = 0; i < line_floats; i += hn::Lanes(d)) {
    V r = load_floats(d, returns + i);
    if (filter != nullptr) r = hn::Mul(r, load_floats(d, filter + i));
    const V square = hn::Mul(r, r);
    bipower = hn::MulAdd(hn::Abs(r), hn::Abs(load_floats(d, returns + i - 1)), bipower);
    fourth = hn::MulAdd(square, square, fourth);
    down = hn::MulAdd(hn::Min(r, hn::Zero(d)), r, down);
    up = hn::MulAdd(hn::Max(r, hn::Zero(d)), r, up);
  }
}

template <class T>
RealizedSums sums_in(std::span<const float> returns, float previous, std::size_t index) {
  // A lane adds this many terms, and its share of the two ends, before FP64 takes over. That keeps
  // its error under 1e-5.
  constexpr std::size_t most_terms = 128;
  constexpr std::size_t fetched = Fetcher::lines * line_floats;
  const Tag<T> d;
  RealizedSums sums;
  add_return(sums, returns[0], previous);
  if (returns.size() <= line_floats) {
    for (std::size_t i = 1; i < returns.size(); ++i) add_return(sums, returns[i], returns[i - 1]);
    return sums;
  }
  // Lines are counted from the input's start, where a large one is aligned. Going by the address
  // would make the lanes, and so the rounding, differ from run to run.
  const std::size_t head = line_floats - 1 - index % line_floats;
  const std::size_t tail = (returns.size() - 1 - head) % line_floats;
  const std::size_t last = returns.size() - tail;
  std::size_t at = 1 + head;
  do {
    const std::size_t end = std::min(at + most_terms * hn::Lanes(d), last);
    auto bipower = hn::Zero(d);
    auto fourth = hn::Zero(d);
    auto down = hn::Zero(d);
    auto up = hn::Zero(d);
    if (at == 1 + head)
      add_line(d, &returns[1], &line_filter[2 * line_floats - head], bipower, fourth, down, up);
    for (; at + fetched <= end; at += fetched) {
      const Fetcher fetcher(&returns[at]);
      for (std::size_t line = 0; line < Fetcher::lines; ++line) {
        fetcher.fetch(line);
        add_line(d, &returns[at + line * line_floats], nullptr, bipower, fourth, down, up);
      }
    }
    for (; at < end; at += line_floats) {
      fetch_ahead(&returns[at]);
      add_line(d, &returns[at], nullptr, bipower, fourth, down, up);
    }
    if (at == last)
      add_line(d, returns.last(line_floats).data(), &line_filter[tail], bipower, fourth, down, up);
    sums.bipower += lane_sum(d, bipower);
    sums.fourth += lane_sum(d, fourth);
    sums.down += lane_sum(d, down);
    sums.up += lane_sum(d, up);
  } while (at < last);
  return sums;
}

RealizedSums realized_sums(std::span<const float> returns, float previous, std::size_t index) {
  const RealizedSums sums = sums_in<float>(returns, previous, index);
  // Fourth powers leave FP32's range first, for returns beyond about 1e9 or under 1e-7.
  const bool in_range = std::isfinite(sums.fourth) && sums.fourth > 0x1p-90;
  return in_range ? sums : sums_in<double>(returns, previous, index);
}

}  // namespace moebench::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace moebench::tuned {

HWY_EXPORT(realized_sums);

RealizedSums realized_sums(std::span<const float> returns, float previous, std::size_t index) {
  return HWY_DYNAMIC_DISPATCH(realized_sums)(returns, previous, index);
}

void RealizedSums::add(const RealizedSums& more) {
  bipower += more.bipower;
  fourth += more.fourth;
  down += more.down;
  up += more.up;
}

}  // namespace moebench::tuned
#endif
