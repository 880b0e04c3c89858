#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

namespace moebench {

/// Vertices that touch every edge of a graph.
struct Cover {
  /// Sorted.
  std::vector<int> vertices;
  /// For a vertex that an equally small cover lacks, what that cover has in addition.
  std::map<int, std::vector<int>> alternatives;
  /// False if the search gave up. No vertex can then be left out, but a smaller cover may exist.
  bool smallest = true;
};

/// A smallest cover, and of those one with the most evidence, which is by vertex and not negative.
/// An edge from a vertex to itself forces it in. The problem is NP-hard, so the effort is bounded.
Cover smallest_cover(std::span<const std::pair<int, int>> edges,
                     std::span<const std::int64_t> evidence);

}  // namespace moebench
