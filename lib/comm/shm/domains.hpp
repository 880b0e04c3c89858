#pragma once

#include <sched.h>

#include <span>

#include "base/mpi/mpi_ranks.hpp"
#include "comm/shm/hierarchy.hpp"

struct hwloc_topology;

namespace moebench {

/// The domains of ranks that may run on those CPUs. A rank that spans several of a kind is in none.
Domains domains_in(hwloc_topology* topology, std::span<const cpu_set_t> ranks);
/// Those of a node's ranks, as they are pinned now. Collective.
Domains find_domains(const MpiRanks& node);

}  // namespace moebench
