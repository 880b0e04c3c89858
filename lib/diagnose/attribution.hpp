#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace moebench {

/// A link between two ranks, under one back end and size.
struct Edge {
  int one = 0;
  int other = 0;
  bool bad = false;
};

/// The simplest account of some bad links.
struct Attribution {
  enum class Scope { node, rank, node_pair, rank_pair };

  Scope scope = Scope::rank_pair;
  /// A node or a rank; `peer` only for a pair.
  int subject = 0;
  int peer = -1;
  /// The bad edges that it explains, by position, out of all of its edges.
  std::vector<std::size_t> bad;
  std::size_t edges = 0;
};

/// Puts every bad edge down to a node or rank that has mostly bad ones, or else to its own link.
/// `node_of` is by rank.
std::vector<Attribution> attribute_bad_edges(const std::vector<Edge>& edges,
                                             std::span<const int> node_of);

}  // namespace moebench
