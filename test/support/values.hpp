#pragma once

#include <cmath>
#include <vector>

#include "base/dtype.hpp"
#include "base/minifloat.hpp"
#include "base/random.hpp"
#include "base/shape.hpp"

// Arbitrary values, and plain serial definitions to hold the kernels against.
namespace moebench::test {

using Bytes = std::vector<std::byte>;

/// Values that round in every sum: floats within +-4, integers within +-100.
inline Bytes random_values(Dtype dtype, std::size_t count, std::uint64_t seed) {
  Random random(seed);
  Bytes bytes(count * size_of(dtype));
  for (std::size_t i = 0; i < count; ++i) {
    store_element(dtype, bytes.data(), i, (2 * random.unit() - 1) * (is_integer(dtype) ? 100 : 4));
  }
  return bytes;
}

/// The most that one rounding to the type changes a value of that magnitude.
inline double rounding_error(Dtype dtype, double magnitude) {
  if (is_integer(dtype)) return 0.5;
  if (dtype == Dtype::fp16) return std::max(magnitude * 0x1p-11, 0x1p-25);
  return magnitude * (dtype == Dtype::bf16 ? 0x1p-8 : dtype == Dtype::fp32 ? 0x1p-24 : 0x1p-53);
}

/// A token as dispatch delivers it.
inline Bytes as_dispatched(const std::byte* token, const MoeShape& shape) {
  if (shape.dtype != Dtype::fp8) return {token, token + shape.value_row_bytes()};
  Bytes row(shape.dispatch_row_bytes());
  for (std::size_t first = 0; first < shape.hidden; first += 128) {
    const std::size_t end = std::min(first + 128, shape.hidden);
    const auto value = [&](std::size_t i) {
      return static_cast<float>(load_element(Dtype::bf16, token, i));
    };
    float amax = 1e-4F;
    for (std::size_t i = first; i < end; ++i) amax = std::max(amax, std::abs(value(i)));
    for (std::size_t i = first; i < end; ++i) row[i] = std::byte{to_fp8(value(i) * (448 / amax))};
    store_element(Dtype::fp32, &row[round_up(shape.hidden, 4)], first / 128, amax / 448);
  }
  return row;
}

}  // namespace moebench::test
