#include "tools/compare/pairing.hpp"

#include <algorithm>
#include <unordered_map>

#include "tools/compare/key_parts.hpp"

namespace moebench {
namespace {

/// What other tools' logs may not say. A count of nodes that is not known is 0.
constexpr std::array unstated_axes{keys::cache, keys::graph, link_axis};

/// An imported fleet's cases name their node. A side that has only one is like that node's own run.
bool is_one_node(const std::vector<PooledCase>& side) {
  return std::ranges::all_of(side, [&](const PooledCase& one) {
    return one.key.axis(keys::node) == side[0].key.axis(keys::node);
  });
}

CaseKey loosened(CaseKey key, bool any_node) {
  if (any_node) key.axes.erase(keys::node);
  for (const char* axis : unstated_axes) key.axes.erase(axis);
  key.nodes = 0;
  return key;
}

CaseKey masked(CaseKey key, std::span<const std::string> ignored) {
  // That is MPI with its buffers on the GPU.
  if (key.backend == "cuda-mpi" && std::ranges::count(ignored, keys::buffers) > 0)
    key.backend = "mpi";
  return without_parts(std::move(key), ignored);
}

/// The parts in which two loosely equal keys differ; nothing unless an import left each unsaid.
std::optional<std::vector<std::string>> gaps_between(const PooledCase& one, const PooledCase& other,
                                                     std::span<const std::string> ignored) {
  std::vector<std::string> gaps;
  bool explained = true;
  const auto look = [&](const char* name, const auto& mine, const auto& theirs) {
    const std::decay_t<decltype(mine)> unsaid{};
    if (mine == theirs || std::ranges::count(ignored, name) > 0) return;
    gaps.emplace_back(name);
    explained =
        explained && ((one.imported && mine == unsaid) || (other.imported && theirs == unsaid));
  };
  look("nodes", one.key.nodes, other.key.nodes);
  for (const char* axis : unstated_axes) look(axis, one.key.axis(axis), other.key.axis(axis));
  return explained ? std::optional(gaps) : std::nullopt;
}

using Candidates = std::array<std::vector<PooledCase*>, 2>;

/// The cases that have no partner yet, in groups that `simplify` gives the same key.
template <class Simplify>
std::unordered_map<std::string, Candidates> unpaired(PooledSides& sides, const Simplify& simplify) {
  std::unordered_map<std::string, Candidates> groups;
  for (const std::size_t side : {0, 1}) {
    for (PooledCase& one : sides[side]) {
      if (one.partners.empty()) groups[simplify(one.key).describe()][side].push_back(&one);
    }
  }
  return groups;
}

}  // namespace

std::set<std::string> pair_up(PooledSides& sides, std::span<const std::string> ignored) {
  std::set<std::string> unsaid;
  const auto introduce = [&](const Candidates& group) {
    for (PooledCase* base : group[0]) {
      for (PooledCase* fresh : group[1]) {
        const auto gaps = gaps_between(*base, *fresh, ignored);
        if (!gaps) continue;
        unsaid.insert(gaps->begin(), gaps->end());
        if (base->thread_level != fresh->thread_level) unsaid.insert(keys::thread_level);
        base->partners.push_back(fresh);
        fresh->partners.push_back(base);
      }
    }
  };
  const bool any_node = is_one_node(sides[0]) && is_one_node(sides[1]);
  const auto loose = [&](const CaseKey& key) { return loosened(key, any_node); };
  for (const auto& [name, group] : unpaired(sides, std::identity())) introduce(group);
  for (const auto& [name, group] : unpaired(sides, loose)) {
    if (group[0].size() == 1 && group[1].size() == 1) introduce(group);
  }
  if (ignored.empty()) return unsaid;
  const auto loosest = [&](const CaseKey& key) { return loose(masked(key, ignored)); };
  for (const auto& [name, group] : unpaired(sides, loosest)) introduce(group);
  return unsaid;
}

}  // namespace moebench
