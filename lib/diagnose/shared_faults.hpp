#pragma once

#include <span>
#include <string>
#include <vector>

#include "diagnose/fabric.hpp"
#include "diagnose/finding.hpp"

namespace moebench {

/// A link through two NICs. Noise leaves some neither bad nor clearly sound.
struct PathTest {
  const Link* link = nullptr;
  bool bad = false;
  bool sound = false;
  /// No faster than the bad ones, though perhaps of a kind in which all are so.
  bool low = false;
};

/// A slow part of the network that the links of several nodes pass.
struct SharedFault {
  Finding::Kind kind = Finding::Kind::slow_switch;
  std::string subject;
  /// For a switch, the one that would explain the same links. For a rail, the switch below which
  /// it is slow, unless it is so everywhere.
  std::string peer;
  /// By node: whether it is below the switch, or has a NIC on the slow rail.
  std::vector<bool> nodes;
  int rail = -1;

  bool carries(const Link& link, std::span<const int> node_of) const;
  /// Whether that end's NIC is on the slow rail.
  bool has_port(int node, int end_rail) const {
    return rail >= 0 && end_rail == rail && nodes[node];
  }
};

/// From the links of one back end and size. Only nodes that are sound by another path can put the
/// blame on a switch or a rail, so a group of slow nodes does not pass for one.
std::vector<SharedFault> find_shared_faults(std::vector<PathTest> tests, const Fabric& fabric);

}  // namespace moebench
