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

template <class T>
RealizedSums sums_in(std::span<const float> returns, float previous) {
  // A lane adds this many terms before FP64 takes over, which bounds its error at 4e-6.
  constexpr std::size_t most_terms = 64;
  const Tag<T> d;
  const std::size_t lanes = hn::Lanes(d);
  const auto zero = hn::Zero(d);
  RealizedSums sums;
  add_return(sums, returns[0], previous);
  std::size_t at = 1;
  while (at + lanes <= returns.size()) {
    const std::size_t end = std::min(at + most_terms * lanes, returns.size() - lanes + 1);
    auto bipower = zero;
    auto fourth = zero;
    auto down = zero;
    auto up = zero;
    for (; at < end; at += lanes) {
      fetch_ahead(&returns[at]);
      const auto r = load_floats(d, &returns[at]);
      const auto square = hn::Mul(r, r);
      bipower = hn::MulAdd(hn::Abs(r), hn::Abs(load_floats(d, &returns[at - 1])), bipower);
      fourth = hn::MulAdd(square, square, fourth);
      down = hn::MulAdd(hn::Min(r, zero), r, down);
      up = hn::MulAdd(hn::Max(r, zero), r, up);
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
