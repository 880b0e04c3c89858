#include "bench/p2p/schedule.hpp"

#include <algorithm>
#include <numeric>

#include "base/random.hpp"

namespace moebench {

int Tournament::partner(int rank, int round) const {
  // The circle method: partners add up to twice the round, and whoever that leaves alone meets the
  // last rank, if the count is even.
  if (rank == rounds_) return round;
  if (rank == round) return rounds_ < ranks_ ? rounds_ : -1;
  return (2 * round - rank + rounds_) % rounds_;
}

std::vector<int> Tournament::sample(std::size_t count, std::uint64_t seed) const {
  std::vector<int> chosen(rounds());
  std::iota(chosen.begin(), chosen.end(), 0);
  count = std::min(count, chosen.size());
  Random random(seed);
  for (std::size_t i = 0; i < count; ++i)
    std::swap(chosen[i], chosen[i + random.below(chosen.size() - i)]);
  chosen.resize(count);
  std::sort(chosen.begin(), chosen.end());
  return chosen;
}

std::string PatternEdges::name() const {
  return pattern == Pattern::ring ? fmt::format("ring_{}_edges", ranks)
                                  : name_in(pattern_names, pattern);
}

int PatternEdges::members() const {
  if (pattern == Pattern::single || pattern == Pattern::bidirectional) return std::min(ranks, 2);
  return pattern == Pattern::disjoint_pairs || pattern == Pattern::bisection ? ranks - ranks % 2
                                                                             : ranks;
}

std::size_t PatternEdges::count() const {
  const auto n = static_cast<std::size_t>(members());
  if (pattern == Pattern::single || pattern == Pattern::disjoint_pairs) return n / 2;
  if (pattern == Pattern::fanin || pattern == Pattern::fanout) return n - 1;
  return pattern == Pattern::all_pairs ? n * (n - 1) : n;
}

bool PatternEdges::has(int source, int target) const {
  const int n = members();
  if (source == target || source >= n || target >= n) return false;
  switch (pattern) {
    case Pattern::single:
    case Pattern::disjoint_pairs:
      return source % 2 == 0 && target == source + 1;
    case Pattern::ring:
      return target == (source + 1) % n;
    case Pattern::fanin:
      return target == 0;
    case Pattern::fanout:
      return source == 0;
    case Pattern::bisection:
      return target == (source + n / 2) % n;
    default:
      return true;
  }
}

}  // namespace moebench
