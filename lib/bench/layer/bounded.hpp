#pragma once

#include <algorithm>
#include <cmath>

#include "base/minifloat.hpp"
#include "moebench/types.hpp"

// Arithmetic in FP64 that carries a bound on how far a device's FP32 arithmetic can be from it.
namespace moebench {

struct Bounded {
  double value = 0;
  double error = 0;

  double largest() const { return std::abs(value) + error; }
};

/// Of one FP32 operation. It is a whole last place, because tensor cores truncate.
inline constexpr double fp32_step = 0x1p-23;

inline Bounded operator+(Bounded a, Bounded b) {
  const Bounded sum{a.value + b.value, a.error + b.error};
  return {sum.value, sum.error + fp32_step * sum.largest()};
}

inline Bounded operator*(Bounded a, Bounded b) {
  return {a.value * b.value, a.largest() * b.error + std::abs(b.value) * a.error +
                                 fp32_step * a.largest() * b.largest()};
}

/// Of an exact argument. The libraries' exponentials are good to 2 last places.
inline Bounded sigmoid_of(double gate) {
  const double value = 1 / (1 + std::exp(-gate));
  return {value, 4 * fp32_step * value};
}

/// The most that storing a number of that magnitude can change it.
inline double rounding_error(double magnitude, Dtype dtype) {
  // FP16 reaches its subnormal numbers.
  if (dtype == Dtype::fp16) return 0x1p-11 * magnitude + 0x1p-25;
  return dtype == Dtype::bf16 ? 0x1p-8 * magnitude : 0;
}

inline Bounded stored(Bounded number, Dtype dtype) {
  return {number.value, number.error + rounding_error(number.largest(), dtype)};
}

/// The same for our own kernels, which are known to round to nearest even. Both ends of the range
/// mostly round alike, and then no error is left.
inline Bounded rounded(Bounded number, Dtype dtype) {
  if (dtype == Dtype::fp32) return number;
  const auto round = [&](double end) -> double {
    const auto single = static_cast<float>(end);
    return dtype == Dtype::bf16 ? from_bf16(to_bf16(single)) : from_fp16(to_fp16(single));
  };
  const double low = round(number.value - number.error);
  const double high = round(number.value + number.error);
  return {(high + low) / 2, (high - low) / 2};
}

/// A sum of products in FP32, in any order.
class BoundedSum {
 public:
  /// `factor` is exact.
  void add(Bounded term, double factor) {
    total_ += term.value * factor;
    magnitudes_ += std::abs(term.value * factor);
    error_ += term.error * std::abs(factor);
  }

  /// No partial sum is larger: it is that of all positive terms, or of all negative ones.
  double largest_part() const { return (magnitudes_ + std::abs(total_)) / 2 + error_; }

  /// If the device adds that many terms. Rounding all of the products counts as two more.
  Bounded of(std::size_t terms) const {
    return {total_, error_ + static_cast<double>(terms + 2) * fp32_step * largest_part()};
  }

 private:
  double total_ = 0;
  double magnitudes_ = 0;
  double error_ = 0;
};

}  // namespace moebench
