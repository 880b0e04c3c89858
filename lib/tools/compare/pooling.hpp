#pragma once

#include "tools/compare/comparison.hpp"

namespace moebench {

/// A case of one side, over that side's runs and over the places that are pooled.
struct PooledCase {
  CaseKey key;
  std::string thread_level;
  SideCase state;
  std::vector<Timing> timings;
  bool imported = false;
  /// The other side's cases that it is compared with.
  std::vector<const PooledCase*> partners;
};

/// The axis that tells links within a node from those between nodes, once their ends are pooled.
inline constexpr const char* link_axis = "link";

/// The axes that say only where or when a case ran, and by which cases are not to be matched:
/// those that are `ignored`, and the labels of an import of which the sides share no value.
std::vector<std::string> axes_to_pool(const RunSides& sides, std::span<const std::string> ignored);

/// Cases that differ only in the `pooled` axes become one. Logs and their repeated tests count
/// as its runs, and links or other places as its samples.
std::vector<PooledCase> pool_runs(std::span<const Run> runs, std::span<const std::string> pooled);

}  // namespace moebench
