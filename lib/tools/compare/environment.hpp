#pragma once

#include <array>
#include <string>
#include <vector>

#include "tools/compare/comparison.hpp"

namespace moebench {

struct EnvironmentDifference {
  std::string name;
  /// Of each side. Where its runs disagree, all their values.
  std::array<std::string, 2> values;
};

/// What differs between the sides, without what differs between any two runs.
std::vector<EnvironmentDifference> environment_differences(const RunSides& sides);

}  // namespace moebench
