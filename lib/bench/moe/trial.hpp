#pragma once

#include <memory>

#include "measure/trial.hpp"
#include "transport/backend.hpp"
#include "workload/workload.hpp"

namespace moebench {

/// The routings that samples cycle through.
inline constexpr std::size_t routing_draws = 8;

/// This rank's ids in each draw.
std::vector<std::vector<std::int32_t>> draw_routings(const Workload& workload, int rank);

/// Dispatch as step 0 and combine as step 1, on an exchange for each slot of the batch. Collective.
std::unique_ptr<Trial> make_moe_trial(MpiRanks& comm, Device& device, const Workload& workload,
                                      std::uint64_t seed,
                                      std::vector<std::unique_ptr<MoeExchange>> exchanges);

/// What the trial allocates besides its exchanges.
MemoryNeed moe_trial_need(const MoeProblem& problem);

}  // namespace moebench
