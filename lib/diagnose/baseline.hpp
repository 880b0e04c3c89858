#pragma once

#include <cstddef>

#include "diagnose/fabric.hpp"

namespace moebench {

/// What the sound links of a group gave in their first tests.
struct Baseline {
  double median = no_value;
  /// How many links it is over, and their relative spread.
  std::size_t compared = 0;
  double spread = 0;
};

Baseline baseline_of(const LinkGroup& group);

}  // namespace moebench
