#include "bench/health/cuts.hpp"

#include <algorithm>
#include <map>

#include "base/strings.hpp"
#include "text/host_names.hpp"

namespace moebench {
namespace {

/// The nodes below each child of one switch.
using Branches = std::map<std::string, std::vector<int>>;

/// A branch meets as many others as it can, so that a slow one can be told from its partners.
void pair_across(Branches branches, Cut& cut) {
  std::vector<std::vector<int>> left;
  for (auto& [name, nodes] : branches) left.emplace_back(nodes.rbegin(), nodes.rend());
  std::map<std::pair<std::size_t, std::size_t>, int> meetings;
  while (true) {
    // Serving the fullest first leaves the fewest without a partner.
    const auto one = static_cast<std::size_t>(
        std::ranges::max_element(left, {}, &std::vector<int>::size) - left.begin());
    const auto merit = [&](std::size_t other) {
      const auto met = meetings.find(std::minmax(one, other));
      return std::pair(met == meetings.end() ? 0 : -met->second, left[other].size());
    };
    std::size_t best = one;
    for (std::size_t other = 0; other < left.size(); ++other) {
      if (other != one && !left[other].empty() && (best == one || merit(other) > merit(best)))
        best = other;
    }
    if (best == one) return;
    ++meetings[std::minmax(one, best)];
    cut.pairs.emplace_back(std::minmax(left[one].back(), left[best].back()));
    left[one].pop_back();
    left[best].pop_back();
  }
}

}  // namespace

std::vector<Cut> cuts_of(std::span<const std::string> switches) {
  const auto count = static_cast<int>(switches.size());
  // By level, and by the switches above it.
  std::map<std::size_t, std::map<std::string, Branches>> levels;
  for (int node = 0; node < count; ++node) {
    const std::vector<std::string> path = split(switches[node], '.');
    for (std::size_t level = 0; level < path.size(); ++level)
      levels[level][join(std::span(path).first(level), ".")][path[level]].push_back(node);
  }
  std::vector<Cut> cuts;
  for (const auto& [level, parents] : levels) {
    Cut cut;
    std::vector<std::string> names;
    for (const auto& [parent, branches] : parents) {
      if (branches.size() < 2) continue;
      names.push_back(level == 0 ? "top" : split(parent, '.').back());
      pair_across(branches, cut);
    }
    cut.name = slurm_host_list(names);
    // The name is part of the cases' keys.
    if (std::ranges::count(cuts, cut.name, &Cut::name) > 0)
      cut.name += " at level " + std::to_string(level);
    if (!cut.pairs.empty()) cuts.push_back(std::move(cut));
  }
  if (!cuts.empty() || count < 2) return cuts;
  Cut halves{"halves"};
  for (int node = 0; node < count / 2; ++node)
    halves.pairs.emplace_back(node, node + (count + 1) / 2);
  return {halves};
}

}  // namespace moebench
