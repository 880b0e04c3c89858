#pragma once

#include <memory>

#include "bench/backend.hpp"
#include "bench/moe/cases.hpp"
#include "measure/trial.hpp"

namespace moebench {

/// Dispatch as step 0 and combine as step 1, with a handle for each slot of the batch. If the
/// capacity takes its handles `in_turn`, the only step is a chain: each slot's dispatch and then
/// its combine, with experts that return their rows unchanged. Collective.
std::unique_ptr<Trial> make_moe_trial(MpiRanks& world, const Backend& backend,
                                      const MoeVariant& variant, const MoeCapacity& capacity,
                                      std::uint64_t seed);

/// What the trial allocates on the host, and on the device, besides what the library does.
MemoryNeed moe_trial_need(const MoeShape& shape, const MoeCapacity& capacity, MoeLayout layout,
                          bool on_gpu);

}  // namespace moebench
