#pragma once

#include "tools/import/harvest.hpp"

namespace moebench {

/// Gives the tests' cases keys of their own, and adds no more than that takes, so that they still
/// match a live run's: `hosts` if there are several pairs of hosts, `repeat` where a file has a
/// case twice, and `log` where two files have one.
void label_tests(Harvest& harvest);

}  // namespace moebench
