#include "diagnose/cover.hpp"

#include <algorithm>
#include <bit>
#include <iterator>

namespace moebench {
namespace {

/// Operations on 64 vertices at a time, which take about a third of a second. It is not a time, so
/// that a later report gives the same answer.
constexpr std::int64_t cover_effort = 100'000'000;

class VertexSet {
 public:
  explicit VertexSet(std::size_t vertices) : words_((vertices + 63) / 64) {}

  void add(int vertex) { words_[vertex / 64] |= bit(vertex); }
  void remove(int vertex) { words_[vertex / 64] &= ~bit(vertex); }
  bool has(int vertex) const { return (words_[vertex / 64] & bit(vertex)) != 0; }
  std::size_t words() const { return words_.size(); }

  std::size_t count_in(const VertexSet& other) const {
    std::size_t count = 0;
    for (std::size_t i = 0; i < words(); ++i) {
      if (const std::uint64_t both = words_[i] & other.words_[i]; both != 0)
        count += std::popcount(both);
    }
    return count;
  }
  /// Rising.
  std::vector<int> members_in(const VertexSet& other) const {
    std::vector<int> members;
    for (std::size_t i = 0; i < words(); ++i) {
      for (std::uint64_t both = words_[i] & other.words_[i]; both != 0; both &= both - 1)
        members.push_back(static_cast<int>(64 * i) + std::countr_zero(both));
    }
    return members;
  }
  std::vector<int> members() const { return members_in(*this); }

 private:
  static std::uint64_t bit(int vertex) { return std::uint64_t{1} << (vertex % 64); }

  std::vector<std::uint64_t> words_;
};

/// Branches on the vertex with most edges: either it is in the cover, or all its neighbours are.
class CoverSearch {
 public:
  CoverSearch(std::span<const std::pair<int, int>> edges, std::span<const std::int64_t> evidence)
      : evidence_(evidence), neighbours_(evidence.size(), VertexSet(evidence.size())) {
    for (const auto& [one, other] : edges) {
      neighbours_[one].add(other);
      neighbours_[other].add(one);
    }
  }

  Cover run() {
    Cover cover;
    VertexSet open(evidence_.size());
    for (int vertex = 0; std::cmp_less(vertex, evidence_.size()); ++vertex)
      neighbours_[vertex].has(vertex) ? cover.vertices.push_back(vertex) : open.add(vertex);
    const std::vector<VertexSet> parts = components(open);
    std::vector<std::vector<int>> chosen;
    for (const VertexSet& part : parts) {
      chosen.push_back(without_needless(cover_of(part), part));
      std::ranges::copy(chosen.back(), std::back_inserter(cover.vertices));
    }
    std::ranges::sort(cover.vertices);
    cover.smallest = !gave_up_;
    effort_ = cover_effort;
    for (std::size_t i = 0; i < parts.size(); ++i) add_alternatives(parts[i], chosen[i], cover);
    return cover;
  }

 private:
  /// Those that have edges.
  std::vector<VertexSet> components(VertexSet open) {
    std::vector<VertexSet> parts;
    for (const int start : open.members()) {
      if (!open.has(start)) continue;
      open.remove(start);
      std::vector<int> reached{start};
      for (std::size_t i = 0; i < reached.size(); ++i) {
        spend(open);
        for (const int next : neighbours_[reached[i]].members_in(open)) {
          open.remove(next);
          reached.push_back(next);
        }
      }
      if (reached.size() == 1) continue;
      VertexSet& part = parts.emplace_back(evidence_.size());
      for (const int vertex : reached) part.add(vertex);
    }
    return parts;
  }

  /// A look at one vertex also allocates, which counts as a few words.
  void spend(const VertexSet& set) { effort_ -= static_cast<std::int64_t>(set.words()) + 8; }

  std::vector<int> cover_of_parts(const VertexSet& open) {
    std::vector<int> all;
    for (const VertexSet& part : components(open))
      std::ranges::copy(cover_of(part), std::back_inserter(all));
    return all;
  }

  std::vector<int> taking(std::vector<int> taken, VertexSet open) {
    for (const int vertex : taken) open.remove(vertex);
    std::ranges::copy(cover_of_parts(open), std::back_inserter(taken));
    return taken;
  }

  std::pair<std::size_t, std::int64_t> cost(const std::vector<int>& vertices) const {
    std::int64_t evidence = 0;
    for (const int vertex : vertices) evidence += evidence_[vertex];
    return {vertices.size(), -evidence};
  }

  std::vector<int> cover_of(const VertexSet& part) {
    int busiest = -1;
    std::pair<std::size_t, std::int64_t> most;
    for (const int vertex : part.members()) {
      spend(part);
      const std::pair weight(neighbours_[vertex].count_in(part), evidence_[vertex]);
      if (weight > most) std::tie(most, busiest) = std::pair(weight, vertex);
      if (weight.first != 1) continue;
      // The other end of a vertex's only edge covers at least as much.
      const int other = neighbours_[vertex].members_in(part).front();
      if (std::pair(evidence_[other], vertex) > std::pair(evidence_[vertex], other))
        return taking({other}, part);
    }
    std::vector<int> with = taking({busiest}, part);
    if (most.first > with.size()) return with;
    gave_up_ = gave_up_ || effort_ < 0;
    if (effort_ < 0) return with;
    std::vector<int> without = taking(neighbours_[busiest].members_in(part), part);
    return cost(without) < cost(with) ? without : with;
  }

  /// Sorted. Only a search that gave up leaves needless ones.
  std::vector<int> without_needless(std::vector<int> chosen, VertexSet spared) const {
    for (const int vertex : chosen) spared.remove(vertex);
    std::ranges::sort(chosen, {}, [&](int vertex) { return std::pair(evidence_[vertex], vertex); });
    for (const int vertex : chosen) {
      if (neighbours_[vertex].count_in(spared) == 0) spared.add(vertex);
    }
    std::erase_if(chosen, [&](int vertex) { return spared.has(vertex); });
    std::ranges::sort(chosen);
    return chosen;
  }

  void add_alternatives(const VertexSet& part, const std::vector<int>& chosen, Cover& cover) {
    VertexSet spared = part;
    for (const int vertex : chosen) spared.remove(vertex);
    for (const int vertex : chosen) {
      std::vector<int> instead = neighbours_[vertex].members_in(spared);
      if (instead.size() > 1) {
        if (effort_ < 0 || neighbours_[vertex].count_in(part) > chosen.size()) continue;
        instead = taking(neighbours_[vertex].members_in(part), part);
        if (instead.size() > chosen.size()) continue;
        std::erase_if(instead, [&](int other) { return !spared.has(other); });
      }
      cover.alternatives[vertex] = std::move(instead);
    }
  }

  std::span<const std::int64_t> evidence_;
  std::vector<VertexSet> neighbours_;
  std::int64_t effort_ = cover_effort;
  bool gave_up_ = false;
};

}  // namespace

Cover smallest_cover(std::span<const std::pair<int, int>> edges,
                     std::span<const std::int64_t> evidence) {
  return edges.empty() ? Cover() : CoverSearch(edges, evidence).run();
}

}  // namespace moebench
