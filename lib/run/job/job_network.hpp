#pragma once

#include "base/mpi/mpi_ranks.hpp"
#include "base/options.hpp"
#include "record/case.hpp"
#include "topology/network.hpp"

namespace moebench {

/// What this host can send to others: by --inter-node, or else by its NICs, which `environment`
/// then names. `host` has the ranks of this host. Collective.
NetworkRate job_network(const Arguments& arguments, const MpiRanks& world, const MpiRanks& host,
                        bool on_gpu, Texts& environment);

}  // namespace moebench
