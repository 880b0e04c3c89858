#pragma once

#include <string>

#include "report/document.hpp"
#include "tools/compare/comparison.hpp"

namespace moebench {

/// The verdict and advice, the environment's differences, and the cases.
Document describe_comparison(const RunSides& sides, const Comparison& comparison);
/// Its first sentences: the verdict, the counts and the geometric mean.
std::string comparison_verdict(const Comparison& comparison);

/// What differs between the sides, without what differs between any two runs. Where a side's runs
/// disagree, it has all their values.
Table environment_differences(const RunSides& sides);

/// A row for each case, compared or not. Where the sides differ in an ignored part, its column has
/// the base's value, and a last column `new_PART` the other.
std::string comparison_csv(const Comparison& comparison);

}  // namespace moebench
