#pragma once

#include <map>
#include <string>
#include <vector>

#include "diagnose/finding.hpp"
#include "diagnose/judge.hpp"

namespace moebench {

struct Diagnosis {
  /// Has the keys of the fabric's groups.
  std::map<LinkKind, GroupVerdict> verdicts;
  std::vector<Finding> findings;
  /// One for each host, by name.
  std::vector<NodeVerdict> nodes;
};

Diagnosis diagnose(const Fabric& fabric);
/// Of its links and of what its nodes found in themselves.
Diagnosis diagnose(const Run& run);

/// "rank 3", or a node's name where the ends are nodes.
std::string end_name(const Fabric& fabric, int end);

}  // namespace moebench
