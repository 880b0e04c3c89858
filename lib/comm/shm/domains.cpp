#include "comm/shm/domains.hpp"

#include <hwloc.h>
#include <hwloc/glibc-sched.h>

#include <memory>

#include "base/cast.hpp"

namespace moebench {
namespace {

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

/// Null if hwloc cannot read the machine.
Topology load_topology() {
  hwloc_topology_t loading = nullptr;
  if (hwloc_topology_init(&loading) != 0) return {nullptr, hwloc_topology_destroy};
  Topology topology(loading, hwloc_topology_destroy);
  // That part of hwloc visits every core, and the library must not move its caller.
  hwloc_topology_set_components(loading, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
  // Slurm gives each task a cgroup of its own, outside which its peers lie.
  hwloc_topology_set_flags(loading, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  if (hwloc_topology_load(loading) != 0) topology.reset();
  return topology;
}

}  // namespace

Domains domains_in(hwloc_topology* topology, std::span<const cpu_set_t> ranks) {
  Domains domains(ranks.size(), std::vector<int>(hwloc_topology_get_depth(topology), -1));
  const std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)> cpus(hwloc_bitmap_alloc(),
                                                                           hwloc_bitmap_free);
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    hwloc_cpuset_from_glibc_sched_affinity(topology, cpus.get(), &ranks[rank], sizeof(cpu_set_t));
    for (const hwloc_obj* domain = hwloc_get_obj_covering_cpuset(topology, cpus.get());
         domain != nullptr; domain = domain->parent) {
      domains[rank][domain->depth] = static_cast<int>(domain->logical_index);
    }
  }
  return domains;
}

Domains find_domains(const MpiRanks& node) {
  Domains domains(node.size());
  if (node.size() <= 2) return domains;
  cpu_set_t cpus{};
  sched_getaffinity(0, sizeof cpus, &cpus);
  const std::vector<cpu_set_t> all = node.all_gather(cpus);
  // Reading a large machine is slow, so one rank does it, once.
  std::vector<int> joined;
  if (node.rank() == 0) {
    static const Topology topology = load_topology();
    if (topology) domains = domains_in(topology.get(), all);
    for (const std::vector<int>& path : domains)
      joined.insert(joined.end(), path.begin(), path.end());
  }
  int depth = narrow<int>(domains[0].size());
  check_mpi(MPI_Bcast(&depth, 1, MPI_INT, 0, node.handle()), "MPI_Bcast");
  joined.resize(domains.size() * depth);
  check_mpi(MPI_Bcast(joined.data(), narrow<int>(joined.size()), MPI_INT, 0, node.handle()),
            "MPI_Bcast");
  auto next = joined.begin();
  for (std::vector<int>& path : domains) {
    path.assign(next, next + depth);
    next += depth;
  }
  return domains;
}

}  // namespace moebench
