#pragma once

#include <vector>

#include "diagnose/finding.hpp"
#include "record/run.hpp"

namespace moebench {

/// What only the loaded phase shows: wrong data, and a switch whose nodes are slow when all send at
/// once. A switch is named as in the record, without those above it.
std::vector<Finding> load_findings(const Run& run);

}  // namespace moebench
