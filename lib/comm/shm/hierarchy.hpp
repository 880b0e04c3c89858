#pragma once

#include <cstddef>
#include <vector>

namespace moebench {

/// For each rank of a node, the numbers of the domains that hold it, from the outermost in, such as
/// its socket, NUMA node and L3 cache. All lists are equally long.
using Domains = std::vector<std::vector<int>>;

/// One step from a rank towards the whole node: its group, whose parts were the groups of the step
/// before. The parts of the first step are single ranks.
struct Level {
  std::vector<std::vector<int>> parts;
  /// One rank of each part, which in this rank's own part is itself. The ranks of a part have
  /// different partners, so that few read the same line.
  std::vector<int> partners;
  /// The group's ranks, and this rank's place among them when they are counted part by part.
  std::size_t size = 0;
  std::size_t index = 0;
};

/// The ways in which one rank's node is divided. Each has as many levels on every rank.
struct Hierarchy {
  Hierarchy(const Domains& domains, int rank);

  /// One level, of all ranks.
  std::vector<Level> flat;
  /// A level for each kind of domain. Data then crosses each boundary only once.
  std::vector<Level> by_domain;
  /// The same, cut further so that a rank waits for only a few partners in a level.
  std::vector<Level> tree;
};

}  // namespace moebench
