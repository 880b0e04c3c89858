#include "diagnose/attribution.hpp"
#include "record/ranges.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace moebench {
namespace {

using Scope = Attribution::Scope;
using NodePair = std::pair<int, int>;

/// The share of the rank pairs between two nodes above which the fault is in what joins the nodes.
constexpr double nearly_all = 0.75;

struct EdgeCount {
  std::size_t bad = 0;
  std::size_t all = 0;

  void add(bool is_bad) {
    bad += is_bad ? 1 : 0;
    ++all;
  }
  bool mostly_bad() const { return 2 * bad > all; }
  bool worse_than(const EdgeCount& other) const { return bad * other.all > other.bad * all; }
};

/// By end.
std::vector<EdgeCount> count_edges(const std::vector<Edge>& edges, std::size_t ends) {
  std::vector<EdgeCount> counts(ends);
  for (const Edge& edge : edges) {
    counts[edge.one].add(edge.bad);
    counts[edge.other].add(edge.bad);
  }
  return counts;
}

/// The ends that have several bad edges, and mostly so. A healthy end among many slow ones has
/// too, so its bad edges to ends that are worse off are not held against it.
std::set<int> mostly_bad_ends(const std::vector<Edge>& edges, std::size_t ends) {
  const std::vector<EdgeCount> counts = count_edges(edges, ends);
  std::vector<EdgeCount> own(ends);
  for (const Edge& edge : edges) {
    if (!edge.bad || !counts[edge.other].worse_than(counts[edge.one])) own[edge.one].add(edge.bad);
    if (!edge.bad || !counts[edge.one].worse_than(counts[edge.other]))
      own[edge.other].add(edge.bad);
  }
  std::set<int> bad_ends;
  for (std::size_t end = 0; end < ends; ++end) {
    if (own[end].bad > 1 && own[end].mostly_bad()) bad_ends.insert(static_cast<int>(end));
  }
  return bad_ends;
}

class Attributor {
 public:
  Attributor(const std::vector<Edge>& edges, std::span<const int> node_of)
      : edges_(edges), node_of_(node_of), explained_(edges.size()) {
    for (const int node : node_of) {
      if (node >= 0) ++ranks_of_node_[node];
    }
    for (const Edge& edge : edges) {
      if (crosses(edge)) node_pairs_[pair_of(edge)].add(edge.bad);
    }
  }

  std::vector<Attribution> run() {
    attribute_to(slow_nodes(), Scope::node);
    attribute_to_node_pairs();
    std::set<int> ranks = slow_ranks();
    // Where most of a node's ranks are slow it is the node, unless there is no other to compare.
    const std::set<int> nodes = ranks_of_node_.size() > 1 ? mostly_in(ranks) : std::set<int>();
    std::erase_if(ranks, [&](int rank) { return nodes.contains(node_of_[rank]); });
    attribute_to(nodes, Scope::node);
    attribute_to(ranks, Scope::rank);
    for (std::size_t i = 0; i < edges_.size(); ++i) {
      if (!is_open(i)) continue;
      const Edge& edge = edges_[i];
      const bool whole = crosses(edge) && node_pairs_[pair_of(edge)].all == 1;
      attributions_.push_back(
          whole ? Attribution{Scope::node_pair, node_of_[edge.one], node_of_[edge.other], {i}, 1}
                : Attribution{Scope::rank_pair, edge.one, edge.other, {i}, 1});
    }
    return std::move(attributions_);
  }

 private:
  bool crosses(const Edge& edge) const { return node_of_[edge.one] != node_of_[edge.other]; }
  bool is_open(std::size_t i) const { return edges_[i].bad && !explained_[i]; }
  NodePair pair_of(const Edge& edge) const {
    return std::minmax(node_of_[edge.one], node_of_[edge.other]);
  }

  /// The nodes that have most of their ranks in `ranks`.
  std::set<int> mostly_in(const std::set<int>& ranks) const {
    std::map<int, int> counts;
    std::set<int> nodes;
    for (const int rank : ranks) {
      const int node = node_of_[rank];
      if (2 * ++counts[node] > ranks_of_node_.at(node)) nodes.insert(node);
    }
    return nodes;
  }

  /// Nodes that are slow towards most others, and not through one of their ranks alone.
  std::set<int> slow_nodes() const {
    const auto between = mapped(node_pairs_, [](const auto& entry) {
      return Edge{entry.first.first, entry.first.second, entry.second.mostly_bad()};
    });
    const auto crossing = filtered(edges_, [&](const Edge& edge) { return crosses(edge); });
    const std::vector<EdgeCount> counts = count_edges(crossing, node_of_.size());
    std::set<int> ranks;
    for (std::size_t rank = 0; rank < counts.size(); ++rank) {
      if (counts[rank].mostly_bad()) ranks.insert(static_cast<int>(rank));
    }
    const std::set<int> throughout = mostly_in(ranks);
    std::set<int> nodes = mostly_bad_ends(between, node_of_.size());
    std::erase_if(nodes, [&](int node) { return !throughout.contains(node); });
    return nodes;
  }

  /// Two nodes between which nearly all rank pairs are bad, with no one rank in all of those.
  void attribute_to_node_pairs() {
    std::map<NodePair, std::vector<std::size_t>> open;
    for (std::size_t i = 0; i < edges_.size(); ++i) {
      if (is_open(i) && crosses(edges_[i])) open[pair_of(edges_[i])].push_back(i);
    }
    for (const auto& [pair, bad] : open) {
      std::map<int, std::size_t> uses;
      std::size_t most = 0;
      for (const std::size_t i : bad)
        most = std::max({most, ++uses[edges_[i].one], ++uses[edges_[i].other]});
      const std::size_t all = node_pairs_[pair].all;
      if (static_cast<double>(bad.size()) <= nearly_all * static_cast<double>(all) ||
          most == bad.size())
        continue;
      attributions_.push_back({Scope::node_pair, pair.first, pair.second, bad, all});
      for (const std::size_t i : bad) explained_[i] = true;
    }
  }

  /// A rank's network card and its links within the node can each fail alone.
  std::set<int> slow_ranks() const {
    std::vector<Edge> all, within, between;
    for (std::size_t i = 0; i < edges_.size(); ++i) {
      if (explained_[i]) continue;
      all.push_back(edges_[i]);
      (crosses(edges_[i]) ? between : within).push_back(edges_[i]);
    }
    std::set<int> ranks;
    for (const auto* edges : {&all, &within, &between})
      ranks.merge(mostly_bad_ends(*edges, node_of_.size()));
    return ranks;
  }

  void attribute_to(const std::set<int>& subjects, Scope scope) {
    std::map<int, Attribution> found;
    for (const int subject : subjects) found[subject] = {scope, subject};
    for (std::size_t i = 0; i < edges_.size() && !found.empty(); ++i) {
      const auto count = [&](int subject) {
        const auto attribution = found.find(subject);
        if (attribution == found.end()) return;
        ++attribution->second.edges;
        if (!edges_[i].bad) return;
        attribution->second.bad.push_back(i);
        explained_[i] = true;
      };
      const Edge& edge = edges_[i];
      count(scope == Scope::node ? node_of_[edge.one] : edge.one);
      if (scope == Scope::rank) count(edge.other);
      if (scope == Scope::node && crosses(edge)) count(node_of_[edge.other]);
    }
    for (auto& entry : found) attributions_.push_back(std::move(entry.second));
  }

  const std::vector<Edge>& edges_;
  std::span<const int> node_of_;
  std::vector<bool> explained_;
  std::map<int, int> ranks_of_node_;
  std::map<NodePair, EdgeCount> node_pairs_;
  std::vector<Attribution> attributions_;
};

}  // namespace

std::vector<Attribution> attribute_bad_edges(const std::vector<Edge>& edges,
                                             std::span<const int> node_of) {
  if (std::ranges::none_of(edges, &Edge::bad)) return {};
  return Attributor(edges, node_of).run();
}

}  // namespace moebench
