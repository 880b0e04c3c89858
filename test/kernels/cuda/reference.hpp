#pragma once

#include <span>
#include <string>

#include "base/random.hpp"
#include "base/shape.hpp"
#include "gpu.hpp"

// Plain serial versions of what the kernels compute, and data that is not exact in any format.

namespace moebench::testing {

Bytes random_bytes(Random& random, std::size_t bytes);
/// Floats are finite and of many magnitudes. An int32 is small enough to be exact in FP32.
Bytes random_values(Random& random, Dtype dtype, std::size_t count);

Bytes slice(const Bytes& bytes, std::size_t first, std::size_t count);
void append(Bytes& to, const Bytes& more);

/// Rows of values as dispatch should deliver them.
Bytes dispatched(const Bytes& tokens, const MoeShape& shape);

/// In the order given, with 16-bit floats accumulated in FP32.
Bytes reduced(const std::vector<Bytes>& sources, Dtype dtype, Redop op);

struct Term {
  const std::byte* row;
  float weight;
};

/// `found` may differ from the exact sum by the rounding of FP32 arithmetic and of the result, and
/// if `partial_sums`, by one more rounding of each term.
void require_sum(const std::byte* found, std::span<const Term> terms, const MoeShape& shape,
                 bool partial_sums, const std::string& what);

std::string describe(const MoeShape& shape);

}  // namespace moebench::testing
