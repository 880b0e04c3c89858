#pragma once

#include "tools/compare/comparison.hpp"

namespace moebench {

/// The cases that only "base" or only "new" has.
std::vector<const CaseComparison*> only_in(const Comparison& comparison, const std::string& side);

/// How the two most alike of those cases differ.
struct NearestMiss {
  /// As "backend (mpi, cuda-mpi)". Empty unless both sides have such cases.
  std::string differences;
  /// The --ignore that would match them. Empty if they are different work.
  std::string option;
};

NearestMiss nearest_miss(const Comparison& comparison);

/// Why no case could be compared, and what to do.
std::string why_incomparable(const Comparison& comparison);

}  // namespace moebench
