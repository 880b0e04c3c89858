#pragma once

#include <map>
#include <set>

#include "topology/machine.hpp"

namespace moebench {

/// For a source that knows CPUs only by their NUMA node, which may be -1. Each is taken for a core.
inline void set_processors(Machine& machine, const std::map<int, std::set<int>>& cpus_by_node) {
  std::set<int> all;
  for (const auto& [id, cpus] : cpus_by_node) {
    if (id >= 0) machine.numa_nodes.push_back({id, {cpus.begin(), cpus.end()}});
    all.insert(cpus.begin(), cpus.end());
  }
  machine.allowed_cpus.assign(all.begin(), all.end());
  for (const int cpu : all) machine.cores.push_back({cpu});
}

}  // namespace moebench
