#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "kernels/series/pieces.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/series/garch.cpp"
#include <hwy/foreach_target.h>

#include "kernels/series/lanes_inl.hpp"
// After highway.h, which lanes_inl.hpp includes.
#include <hwy/contrib/math/math-inl.h>

// Lanes are parameter sets. Over a block of steps, sum e^2/h is kept as one fraction whose
// denominator is the product of the variances. So a block needs one division, and a whole series
// one logarithm: between blocks the product hands its exponent to an integer sum.

HWY_BEFORE_NAMESPACE();
namespace moebench::tuned::HWY_NAMESPACE {

/// Two vectors at a time hide the latency of the recursion.
inline constexpr std::size_t most_sets = 2 * line_floats;

template <class T>
struct Group {
  alignas(64) std::array<T, most_sets> scale, minus_mu, omega, alpha, beta, first_variance;
  alignas(64) std::array<double, most_sets> sums;
};

template <class D, class V = hn::Vec<D>>
HWY_INLINE void take_step(D d, const Group<hn::TFromD<D>>& group, std::size_t at, V r, V& variance,
                          V& numerator, V& product) {
  const V e = hn::MulAdd(r, hn::Load(d, &group.scale[at]), hn::Load(d, &group.minus_mu[at]));
  const V square = hn::Mul(e, e);
  numerator = hn::MulAdd(numerator, variance, hn::Mul(square, product));
  product = hn::Mul(product, variance);
  const V news = hn::MulAdd(square, hn::Load(d, &group.alpha[at]), hn::Load(d, &group.omega[at]));
  variance = hn::MulAdd(variance, hn::Load(d, &group.beta[at]), news);
}

/// Leaves the product in [1, 2). If it overflowed, `quotients` becomes NaN.
template <class D, class V, class Integers>
HWY_INLINE void end_block(D d, V numerator, V& product, V& quotients, Integers& exponents) {
  using T = hn::TFromD<D>;
  const hn::RebindToSigned<D> di;
  const auto above_one = hn::Sub(hn::BitCast(di, product), hn::BitCast(di, hn::Set(d, T{1})));
  exponents = hn::Add(exponents, hn::ShiftRight<std::numeric_limits<T>::digits - 1>(above_one));
  quotients = hn::Add(quotients, hn::MulAdd(product, hn::Zero(d), hn::Div(numerator, product)));
  const V exponent_bits = hn::Set(d, std::numeric_limits<T>::infinity());
  product = hn::Or(hn::AndNot(exponent_bits, product), hn::Set(d, T{1}));
}

template <class D>
HWY_INLINE void add_lanes(D d, hn::Vec<D> vector, double weight, double* sums) {
  alignas(64) std::array<hn::TFromD<D>, line_floats> lanes;
  hn::Store(vector, d, lanes.data());
  for (std::size_t i = 0; i < hn::Lanes(d); ++i) sums[i] += weight * static_cast<double>(lanes[i]);
}

/// Adds sum(ln h + e^2/h), in the group's units, to its sums.
template <class T, std::size_t Block>
void sum_terms(std::span<const float> returns, Group<T>& group) {
  // Few enough that adding the quotients in T loses nothing that matters.
  constexpr std::size_t most_blocks = 32;
  const Tag<T> d;
  const hn::RebindToSigned<Tag<T>> di;
  const std::size_t second = hn::Lanes(d);
  auto variance0 = hn::Load(d, group.first_variance.data());
  auto variance1 = hn::Load(d, &group.first_variance[second]);
  auto product0 = hn::Set(d, T{1});
  auto product1 = product0;
  for (std::size_t at = 0; at < returns.size();) {
    const std::size_t end = std::min(returns.size(), at + most_blocks * Block);
    auto quotients0 = hn::Zero(d);
    auto quotients1 = hn::Zero(d);
    auto exponents0 = hn::Zero(di);
    auto exponents1 = hn::Zero(di);
    while (at < end) {
      auto numerator0 = hn::Zero(d);
      auto numerator1 = hn::Zero(d);
      for (const std::size_t last = std::min(end, at + Block); at < last; ++at) {
        const auto r = hn::Set(d, static_cast<T>(returns[at]));
        take_step(d, group, 0, r, variance0, numerator0, product0);
        take_step(d, group, second, r, variance1, numerator1, product1);
      }
      end_block(d, numerator0, product0, quotients0, exponents0);
      end_block(d, numerator1, product1, quotients1, exponents1);
    }
    add_lanes(d, quotients0, 1, group.sums.data());
    add_lanes(d, quotients1, 1, &group.sums[second]);
    add_lanes(di, exponents0, std::numbers::ln2, group.sums.data());
    add_lanes(di, exponents1, std::numbers::ln2, &group.sums[second]);
  }
  add_lanes(d, hn::Log(d, product0), 1, group.sums.data());
  add_lanes(d, hn::Log(d, product1), 1, &group.sums[second]);
}

/// False if something overflowed.
template <class T, std::size_t Block>
bool likelihoods_in(std::span<const float> returns, const Moments& of_returns,
                    const GarchTable& table, std::size_t first, std::span<double> likelihoods) {
  const std::size_t sets = 2 * hn::Lanes(Tag<T>());
  const double n = of_returns.count;
  const double spread = of_returns.xx / n;
  const double log_two_pi = std::log(2 * std::numbers::pi);
  bool finite = true;
  for (std::size_t done = 0; done < likelihoods.size(); done += sets) {
    Group<T> group;
    for (std::size_t i = 0; i < sets; ++i) {
      const std::size_t set = first + done + i;
      const double scale = table.scale[set];
      const double bias = of_returns.mean_x * scale - table.mu[set];
      const double mean_square = spread * scale * scale + bias * bias;
      group.scale[i] = static_cast<T>(scale);
      group.minus_mu[i] = static_cast<T>(-table.mu[set]);
      group.omega[i] = static_cast<T>(table.omega[set]);
      group.alpha[i] = static_cast<T>(table.alpha[set]);
      group.beta[i] = static_cast<T>(table.beta[set]);
      group.first_variance[i] =
          static_cast<T>(table.omega[set] + (table.alpha[set] + table.beta[set]) * mean_square);
      group.sums[i] = n * (log_two_pi - 2 * table.log_scale[set]);
    }
    sum_terms<T, Block>(returns, group);
    for (std::size_t i = 0; i < std::min(sets, likelihoods.size() - done); ++i) {
      likelihoods[done + i] = group.sums[i] / 2;
      finite &= std::isfinite(group.sums[i]);
    }
  }
  return finite;
}

std::size_t garch_group_size() { return 2 * hn::Lanes(Tag<float>()); }

void garch_likelihoods(std::span<const float> returns, const Moments& of_returns,
                       const GarchTable& table, std::size_t first, std::span<double> likelihoods) {
  if (table.suits_fp32 && likelihoods_in<float, 8>(returns, of_returns, table, first, likelihoods))
    return;
  likelihoods_in<double, 1>(returns, of_returns, table, first, likelihoods);
}

}  // namespace moebench::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace moebench::tuned {

HWY_EXPORT(garch_group_size);
HWY_EXPORT(garch_likelihoods);

GarchTable::GarchTable(std::span<const GarchParameters> parameters) : sets(parameters.size()) {
  for (std::size_t i = 0; i < sets + HWY_NAMESPACE::most_sets; ++i) {
    const GarchParameters& set = parameters[std::min(i, sets - 1)];
    // The recursion multiplies a rounding error by up to 1 / (1 - beta).
    suits_fp32 &= set.omega > 0 && set.alpha >= 0 && set.beta >= 0 && set.beta <= 0.97F;
    const int power = set.omega > 0 ? -(std::ilogb(set.omega) + 11) / 2 : 0;
    scale.push_back(std::ldexp(1.0, power));
    log_scale.push_back(power * std::numbers::ln2);
    mu.push_back(set.mu * scale.back());
    omega.push_back(set.omega * scale.back() * scale.back());
    alpha.push_back(set.alpha);
    beta.push_back(set.beta);
  }
}

std::size_t garch_group_size() { return HWY_DYNAMIC_DISPATCH(garch_group_size)(); }

void garch_likelihoods(std::span<const float> returns, const Moments& of_returns,
                       const GarchTable& table, std::size_t first, std::span<double> likelihoods) {
  HWY_DYNAMIC_DISPATCH(garch_likelihoods)(returns, of_returns, table, first, likelihoods);
}

}  // namespace moebench::tuned
#endif
