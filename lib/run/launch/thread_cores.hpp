#pragma once

#include <span>
#include <vector>

#include "topology/placement.hpp"

namespace moebench {

/// The CPUs of `cpus` on each core, with neighbouring cores adjacent.
std::vector<std::vector<int>> split_by_core(const Machine& machine, std::span<const int> cpus);

/// As plan_placement, but each rank gets exactly `threads` cores of its own: in one NUMA node if
/// all ranks can, or else in one package. Throws InputError if there are too few.
Placement place_threads(const Machine& machine, Bind bind,
                        std::span<const std::vector<int>> launched, std::size_t threads);

}  // namespace moebench
