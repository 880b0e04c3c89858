#pragma once

#include <span>
#include <string>

#include "run/launch/pinning.hpp"
#include "run/launch/variants.hpp"

namespace moebench {

/// What is wrong with one rank's binding, as the topics "cores", "gpu_cores", "memory", "drift" and
/// "gpu". Its pages may come from the NUMA nodes `memory`, and its GPU is at `gpu_bus_id`, if any.
Texts binding_flaws(const Machine& machine, const Placement& placement, std::size_t local_rank,
                    std::span<const int> memory, const std::string& gpu_bus_id,
                    std::size_t threads = 1);

/// The topic "moved" if a rank now runs in another NUMA node than the one that it had in MPI_Init.
Texts late_move_flaws(const Machine& machine, std::span<const int> at_init,
                      std::span<const int> now);

/// Those of a rank's recorded settings that should be the same on every node.
Texts comparable_settings(const Texts& environment);

/// Warnings by topic, from every rank's flaws and settings, its host, and its position on its node.
Texts launch_warnings(std::span<const Variant> flaws, std::span<const Variant> settings,
                      std::span<const std::string> hosts, std::span<const int> local_ranks);

/// Has rank 0 print what would make this run's numbers misleading, and stores that in every rank's
/// record as "warning.<topic>". Collective.
void warn_about_launch(const MpiRanks& world, const Pinning& pinning, RankRecord& record);

}  // namespace moebench
