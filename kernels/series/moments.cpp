#include <algorithm>

#include "kernels/series/pieces.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/series/moments.cpp"
#include <hwy/foreach_target.h>

#include "kernels/series/lanes_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace moebench::tuned::HWY_NAMESPACE {

// One pass in FP64 about the first pair. FP32 sums, however shifted, would lose the residual sum of
// a close fit, which can be a millionth of yy.
Moments moments(std::span<const float> x, std::span<const float> y) {
  const Tag<double> d;
  const double origin_x = x[0];
  const double origin_y = y[0];
  auto lanes_x = hn::Zero(d);
  auto lanes_y = hn::Zero(d);
  auto lanes_xx = hn::Zero(d);
  auto lanes_xy = hn::Zero(d);
  auto lanes_yy = hn::Zero(d);
  std::size_t at = 0;
  for (; at + line_floats <= x.size(); at += line_floats) {
    fetch_ahead(&x[at]);
    fetch_ahead(&y[at]);
    for (std::size_t i = 0; i < line_floats; i += hn::Lanes(d)) {
      const auto dx = hn::Sub(load_floats(d, &x[at + i]), hn::Set(d, origin_x));
      const auto dy = hn::Sub(load_floats(d, &y[at + i]), hn::Set(d, origin_y));
      lanes_x = hn::Add(lanes_x, dx);
      lanes_y = hn::Add(lanes_y, dy);
      lanes_xx = hn::MulAdd(dx, dx, lanes_xx);
      lanes_xy = hn::MulAdd(dx, dy, lanes_xy);
      lanes_yy = hn::MulAdd(dy, dy, lanes_yy);
    }
  }
  double sum_x = lane_sum(d, lanes_x);
  double sum_y = lane_sum(d, lanes_y);
  double xx = lane_sum(d, lanes_xx);
  double xy = lane_sum(d, lanes_xy);
  double yy = lane_sum(d, lanes_yy);
  for (; at < x.size(); ++at) {
    const double dx = x[at] - origin_x;
    const double dy = y[at] - origin_y;
    sum_x += dx;
    sum_y += dy;
    xx += dx * dx;
    xy += dx * dy;
    yy += dy * dy;
  }
  const auto n = static_cast<double>(x.size());
  return {.count = n,
          .mean_x = origin_x + sum_x / n,
          .mean_y = origin_y + sum_y / n,
          .xx = xx - sum_x * sum_x / n,
          .xy = xy - sum_x * sum_y / n,
          .yy = yy - sum_y * sum_y / n};
}

}  // namespace moebench::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace moebench::tuned {

HWY_EXPORT(moments);

Moments moments(std::span<const float> x, std::span<const float> y) {
  return HWY_DYNAMIC_DISPATCH(moments)(x, y);
}

void Moments::add(const Moments& more) {
  const double share = more.count / (count + more.count);
  const double dx = more.mean_x - mean_x;
  const double dy = more.mean_y - mean_y;
  xx += more.xx + dx * dx * count * share;
  xy += more.xy + dx * dy * count * share;
  yy += more.yy + dy * dy * count * share;
  mean_x += dx * share;
  mean_y += dy * share;
  count += more.count;
}

}  // namespace moebench::tuned
#endif
