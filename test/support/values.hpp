#pragma once

#include <cmath>
#include <vector>

#include "base/dtype.hpp"
#include "base/minifloat.hpp"
#include "base/random.hpp"
#include "base/shape.hpp"
#include "support/block_formats.hpp"

// Arbitrary values, and plain serial definitions to hold the kernels against.
namespace moebench::test {

using reference::as_dispatched;
using reference::Bytes;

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

}  // namespace moebench::test
