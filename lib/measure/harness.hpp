#pragma once

#include <span>

#include "base/heartbeat.hpp"
#include "measure/experiment.hpp"
#include "measure/sampler.hpp"
#include "record/journal.hpp"

namespace moebench {

/// Measures the experiments in order and journals each finished case. The journal holds their
/// planned_cases() from `first`; a case that it holds as finished is kept, and an experiment with
/// no other is left out. Rank 0 reports progress on stderr. Collective over `world`.
void run_experiments(std::span<const Experiment> experiments, const Settings& settings,
                     Ranks& world, Journal& journal, Heartbeat* heartbeat = nullptr,
                     std::size_t first = 0);

}  // namespace moebench
