#pragma once

#include <cstdint>
#include <vector>

#include "bench/p2p/schedule.hpp"

namespace moebench {

/// Rounds of disjoint pairs: first the ranks within each node, and then every two nodes through
/// one rank of each. Those ranks take turns, so that a slow one can be told from a slow node.
class HealthSchedule {
 public:
  /// `nodes` has each node's ranks. A rank or node meets about `peers` others at most.
  HealthSchedule(std::vector<std::vector<int>> nodes, std::size_t peers, std::uint64_t seed);

  int rounds() const;
  bool crosses_nodes(int round) const { return round >= local_rounds_; }
  /// Whether the round is among the first of its sort, which are enough to judge every rank.
  bool is_early(int round) const;
  /// Of the `local`th rank of `node`; -1 if it sits the round out.
  int partner(int node, int local, int round) const;

 private:
  std::vector<std::vector<int>> nodes_;
  int widest_ = 0;
  int local_rounds_ = 0;
  Tournament between_;
  std::vector<int> meetings_;
  /// The rounds in which the same nodes meet, each time through other ranks.
  int turns_ = 0;
};

}  // namespace moebench
