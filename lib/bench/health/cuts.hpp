#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

namespace moebench {

/// Disjoint pairs of nodes whose traffic all climbs to one level of the switch tree.
struct Cut {
  /// The switches of that level, or "top" above those that nothing joins, or "halves".
  std::string name;
  std::vector<std::pair<int, int>> pairs;
};

/// A cut for each level at which the nodes part, from the top, with as many pairs as there can be.
/// If they part nowhere, it is between the halves of the list. `switches` has each node's.
std::vector<Cut> cuts_of(std::span<const std::string> switches);

}  // namespace moebench
