#pragma once

#include "tools/compare/comparison.hpp"

namespace moebench {

/// What to make of the verdict: how the cases were matched, what chance can explain, and what to do
/// next. `differs` is whether the sides' environments are known to differ.
std::vector<std::string> comparison_advice(const RunSides& sides, const Comparison& comparison,
                                           bool differs);

}  // namespace moebench
