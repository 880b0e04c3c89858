#pragma once

#include <set>

#include "tools/compare/pooling.hpp"

namespace moebench {

using PooledSides = std::array<std::vector<PooledCase>, 2>;

/// Gives the cases their partners: first equal keys, then those that differ only in what a log
/// leaves unsaid, if that leaves no choice. Each case that is left meets all that are left on the
/// other side and differ from it only in that and in the `ignored` parts. Returns what was unsaid.
std::set<std::string> pair_up(PooledSides& sides, std::span<const std::string> ignored);

}  // namespace moebench
