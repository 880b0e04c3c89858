#pragma once

#include <map>
#include <string>
#include <vector>

#include "diagnose/finding.hpp"
#include "diagnose/judge.hpp"

namespace moebench {

/// What a run found other than by testing pairs.
struct OtherChecks {
  std::vector<Finding> findings;
  /// For each host that checked itself, whether its speed could be held against anything.
  std::map<std::string, bool> hosts;
  /// The hosts that took part, if the run has such checks.
  std::vector<std::string> planned;
};

OtherChecks other_checks_of(const Run& run);

struct Diagnosis {
  /// Has the keys of the fabric's groups.
  std::map<LinkKind, GroupVerdict> verdicts;
  std::vector<Finding> findings;
  /// One for each host, by name.
  std::vector<NodeVerdict> nodes;
  /// For a host to drain, the others that would remove its bad links as well.
  std::map<std::string, std::vector<std::string>> alternatives;
  /// False where the bad links were too tangled to prove that no fewer hosts would do.
  bool fewest_drained = true;
  /// Whether some fault is shared by all nodes, and so drains none.
  bool common_fault = false;
};

Diagnosis diagnose(const Fabric& fabric, OtherChecks checks = {});
Diagnosis diagnose(const Run& run);

}  // namespace moebench
