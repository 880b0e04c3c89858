#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "diagnose/diagnosis.hpp"

namespace moebench::test {

/// A made-up cluster on a tree of switches with a NIC for each rank, which is tested on the pairs
/// and with the retests of `moebench health`. Each fault is the share of the rate that it leaves,
/// and a link has that of the worst on its way.
struct SwitchedCluster {
  int nodes = 16;
  int ranks_per_node = 1;
  int nodes_per_leaf = 4;
  double noise = 0.05;
  std::size_t peers = 1'000'000;

  std::map<int, double> slow_nodes;
  /// By rank.
  std::map<int, double> slow_nics;
  /// By their nodes, the lower first.
  std::map<std::pair<int, int>, double> slow_links;
  std::map<int, double> slow_uplinks;
  /// Of four leaves each.
  std::map<int, double> slow_pods;
  std::map<int, double> slow_rails;

  /// What switches and rails leave of a link between two ranks on different nodes.
  double shared_share(int one, int other) const;
  double share(int one, int other) const;
  Fabric fabric(std::uint64_t seed) const;
};

/// Counts of seeded runs.
struct DrainAccuracy {
  /// Healthy clusters that got a drain list.
  int false_lists = 0;
  int right_lists = 0;
  /// Faulty clusters whose slow switches and rails were all named, and no others.
  int right_fabrics = 0;
  /// Faults of nodes, NICs and links, and those of them that no test shows, because each
  /// also passes a slow switch or rail, or has a slow NIC or node at its other end.
  int faults = 0;
  int hidden_faults = 0;
};

/// Diagnoses `runs` healthy clusters and as many faulty ones, with 1, 4 or 8 ranks on a node. The
/// faults are up to 3 nodes, 2 NICs, 3 links, an uplink and a rail, each of which has lost 25 to
/// 75%. A list is right if it has each slow node, the node of each slow NIC and an end of each slow
/// link, and no smaller one would do. It need not have a hidden fault.
DrainAccuracy measure_drain_accuracy(int nodes, int runs, int first_run = 0);

}  // namespace moebench::test
