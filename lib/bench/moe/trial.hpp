#pragma once

#include <memory>

#include "bench/backend.hpp"
#include "measure/trial.hpp"
#include "moebench/moe.hpp"
#include "workload/workload.hpp"

namespace moebench {

/// Dispatch as step 0 and combine as step 1, with a handle for each slot of the batch. Collective.
std::unique_ptr<Trial> make_moe_trial(MpiRanks& world, const Backend& backend,
                                      const Workload& workload, const MoeCapacity& capacity,
                                      MoeLayout layout, std::uint64_t seed);

/// What the trial allocates on the host, and on the device, besides what the library does.
MemoryNeed moe_trial_need(const MoeShape& shape, const MoeCapacity& capacity, MoeLayout layout,
                          bool on_gpu);

}  // namespace moebench
