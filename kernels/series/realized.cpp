#include <algorithm>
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

template <class D, class V>
HWY_INLINE void add_line(D d, const float* returns, V& bipower, V& fourth, V& down, V& up) {
  for (std::size_t i = 0; i < line_floats; i += hn::Lanes(d)) {
    const V r = load_floats(d, returns + i);
    const V square = hn::Mul(r, r);
    bipower = hn::MulAdd(hn::Abs(r), hn::Abs(load_floats(d, returns + i - 1)), bipower);
    fourth = hn::MulAdd(square, square, fourth);
    down = hn::MulAdd(hn::Min(r, hn::Zero(d)), r, down);
    up = hn::MulAdd(hn::Max(r, hn::Zero(d)), r, up);
  }
}

template <class T>
RealizedSums sums_in(std::span<const float> returns, float previous) {
  // A lane adds this many terms before FP64 takes over, which bounds its error at 8e-6.
  constexpr std::size_t most_terms = 128;
  constexpr std::size_t fetched = Fetcher::lines * line_floats;
  const Tag<T> d;
  RealizedSums sums;
  add_return(sums, returns[0], previous);
  std::size_t at = 1;
  // Aligned loads repay a scalar start only in a longer series.
  for (; returns.size() > 4 * fetched && floats_to_boundary(&returns[at], hn::Lanes(d)) > 0; ++at)
    add_return(sums, returns[at], returns[at - 1]);
  while (at + line_floats <= returns.size()) {
    const std::size_t end = std::min(at + most_terms * hn::Lanes(d), returns.size());
    auto bipower = hn::Zero(d);
    auto fourth = hn::Zero(d);
    auto down = hn::Zero(d);
    auto up = hn::Zero(d);
    for (; at + fetched <= end; at += fetched) {
      const Fetcher fetcher(&returns[at]);
      for (std::size_t line = 0; line < Fetcher::lines; ++line) {
        fetcher.fetch(line);
        add_line(d, &returns[at + line * line_floats], bipower, fourth, down, up);
      }
    }
    for (; at + line_floats <= end; at += line_floats) {
      fetch_ahead(&returns[at]);
      add_line(d, &returns[at], bipower, fourth, down, up);
    }
    sums.bipower += lane_sum(d, bipower);
    sums.fourth += lane_sum(d, fourth);
    sums.down += lane_sum(d, down);
    sums.up += lane_sum(d, up);
  }
  for (; at < returns.size(); ++at) add_return(sums, returns[at], returns[at - 1]);
  return sums;
}

RealizedSums realized_sums(std::span<const float> returns, float previous) {
  const RealizedSums sums = sums_in<float>(returns, previous);
  // Fourth powers leave FP32's range first, for returns beyond about 1e9 or under 1e-7.
  const bool in_range = std::isfinite(sums.fourth) && sums.fourth > 0x1p-90;
  return in_range ? sums : sums_in<double>(returns, previous);
}

}  // namespace moebench::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace moebench::tuned {

HWY_EXPORT(realized_sums);

RealizedSums realized_sums(std::span<const float> returns, float previous) {
  return HWY_DYNAMIC_DISPATCH(realized_sums)(returns, previous);
}

void RealizedSums::add(const RealizedSums& more) {
  bipower += more.bipower;
  fourth += more.fourth;
  down += more.down;
  up += more.up;
}

}  // namespace moebench::tuned
#endif
