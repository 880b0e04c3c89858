#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/names.hpp"

namespace moebench {

/// Rounds of disjoint pairs in which every two ranks meet exactly once.
class Tournament {
 public:
  explicit Tournament(int ranks) : ranks_(ranks), rounds_(ranks - 1 + ranks % 2) {}

  int rounds() const { return ranks_ < 2 ? 0 : rounds_; }
  /// -1 if the rank sits the round out.
  int partner(int rank, int round) const;
  /// At most `count` rounds, chosen by the seed, in order.
  std::vector<int> sample(std::size_t count, std::uint64_t seed) const;

 private:
  int ranks_;
  int rounds_;
};

enum class Pattern {
  single,
  bidirectional,
  disjoint_pairs,
  ring,
  fanin,
  fanout,
  bisection,
  all_pairs
};

inline constexpr auto pattern_names = std::to_array<Name<Pattern>>({
    {Pattern::single, "single_0_to_1"},
    {Pattern::bidirectional, "bidirectional_0_1"},
    {Pattern::disjoint_pairs, "disjoint_pairs"},
    {Pattern::ring, "ring"},
    {Pattern::fanin, "fanin_to_0"},
    {Pattern::fanout, "fanout_from_0"},
    {Pattern::bisection, "bisection"},
    {Pattern::all_pairs, "all_pairs"},
    {Pattern::single, "single"},
    {Pattern::bidirectional, "bidirectional"},
    {Pattern::disjoint_pairs, "disjoint"},
    {Pattern::fanin, "fanin"},
    {Pattern::fanout, "fanout"},
});

/// Copies that run at once among `ranks` ranks.
struct PatternEdges {
  Pattern pattern;
  int ranks;

  /// As the tables spell it, such as "ring_4_edges".
  std::string name() const;
  int least_ranks() const { return pattern == Pattern::disjoint_pairs ? 4 : 2; }
  /// The ranks from 0 up to this take part.
  int members() const;
  std::size_t count() const;
  bool has(int source, int target) const;
};

}  // namespace moebench
