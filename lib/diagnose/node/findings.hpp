#pragma once

#include <map>
#include <string>
#include <vector>

#include "diagnose/finding.hpp"
#include "record/run.hpp"

namespace moebench {

/// What the checks of each node by itself found. `node` is the host, `subject` the host and the
/// part, and `peer` the part alone: "NUMA 0", "GPU 3", or a port such as "mlx5_0:1".
std::vector<Finding> node_findings(const Run& run);

/// For each host whose checks finished, with no GPU skipped, whether its speed could be held
/// against anything.
std::map<std::string, bool> checked_nodes(const Run& run);

}  // namespace moebench
