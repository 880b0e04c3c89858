#pragma once

#include <cstddef>
#include <vector>

#include "base/dtype.hpp"

namespace moebench {

/// Inputs of a reduction repeat with this period, in elements. It is a prime, so that no slice or
/// block can be misplaced by a multiple of it.
inline constexpr std::size_t reduction_period = 8191;

/// Inputs whose reduction is exact in any order and grouping, at any rank count, while every rank's
/// input still decides some elements.
///
/// Where a type is too narrow for all ranks to add or multiply, a window of ranks does, which moves
/// on from element to element, and the rest give the identity. The extreme of min and max rotates
/// over the ranks likewise.
struct ReductionValues {
  Dtype dtype;
  Redop op;
  int ranks;
  std::uint64_t seed;

  double input(int rank, std::size_t index) const;
  double result(std::size_t index) const;
};

}  // namespace moebench
