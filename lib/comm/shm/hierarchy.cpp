#include "comm/shm/hierarchy.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace moebench {
namespace {

/// A core overlaps the misses of this many flags, so fewer would only add levels.
constexpr int tree_fan_in = 4;

/// Numbers each rank's domain at each depth within its parent, from 0, and last the rank itself.
Domains number_within_parents(Domains paths) {
  for (int rank = 0; std::cmp_less(rank, paths.size()); ++rank) paths[rank].push_back(rank);
  for (std::size_t depth = 0; depth < paths[0].size(); ++depth) {
    std::map<std::vector<int>, std::map<int, int>> children;
    for (std::vector<int>& path : paths) {
      auto& numbers = children[{path.begin(), path.begin() + static_cast<std::ptrdiff_t>(depth)}];
      path[depth] = numbers.emplace(path[depth], static_cast<int>(numbers.size())).first->second;
    }
  }
  return paths;
}

/// Writes the numbers in digits of that base. A depth that divides nothing has no digit.
Domains in_digits(const Domains& paths, int base) {
  Domains digits(paths.size());
  for (std::size_t depth = 0; depth < paths[0].size(); ++depth) {
    int most = 0;
    for (const std::vector<int>& path : paths) most = std::max(most, path[depth]);
    int unit = most > 0 ? 1 : 0;
    while (unit > 0 && most / unit >= base) unit *= base;
    for (; unit > 0; unit /= base) {
      for (std::size_t rank = 0; rank < paths.size(); ++rank)
        digits[rank].push_back(paths[rank][depth] / unit % base);
    }
  }
  return digits;
}

std::vector<Level> levels_of(const Domains& domains, int rank, int fan_in) {
  Domains paths = in_digits(number_within_parents(domains), fan_in);
  if (paths[0].empty()) paths[0].push_back(0);
  std::map<std::vector<int>, int> in_order;
  for (int other = 0; std::cmp_less(other, paths.size()); ++other) in_order[paths[other]] = other;

  std::vector<Level> levels;
  std::size_t place_in_part = 0;
  for (auto depth = static_cast<std::ptrdiff_t>(paths[rank].size()) - 1; depth >= 0; --depth) {
    Level& level = levels.emplace_back();
    int part = -1;
    for (const auto& [path, other] : in_order) {
      if (!std::equal(path.begin(), path.begin() + depth, paths[rank].begin())) continue;
      if (std::exchange(part, path[depth]) != path[depth]) level.parts.emplace_back();
      level.parts.back().push_back(other);
      if (other == rank) level.index = level.size;
      ++level.size;
    }
    for (const std::vector<int>& members : level.parts)
      level.partners.push_back(members[place_in_part % members.size()]);
    place_in_part = level.index;
  }
  return levels;
}

}  // namespace

Hierarchy::Hierarchy(const Domains& domains, int rank)
    : flat(levels_of(Domains(domains.size()), rank, static_cast<int>(domains.size()))),
      by_domain(levels_of(domains, rank, static_cast<int>(domains.size()))),
      tree(levels_of(domains, rank, tree_fan_in)) {}

}  // namespace moebench
