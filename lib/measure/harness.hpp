#pragma once

#include <functional>
#include <span>

#include "base/heartbeat.hpp"
#include "measure/experiment.hpp"
#include "measure/floor/cores.hpp"
#include "measure/sampler.hpp"
#include "record/journal.hpp"

namespace moebench {

/// Measures the experiment at that index, even if it is finished, and returns what it found. The
/// journal takes of this only what it lacks, or what is wrong. Collective.
using MeasureOne = std::function<std::vector<CaseRecord>(std::size_t index)>;
/// Chooses what is measured when, and shows the results in place of the progress.
using MeasureAll = std::function<void(const MeasureOne& measure)>;

/// Measures the experiments in order and journals each finished case. The journal holds their
/// planned_cases() from `first`; a case that it holds as finished is kept, and an experiment with
/// no other is left out. Rank 0 reports progress on stderr. Collective over `world`.
void run_experiments(std::span<const Experiment> experiments, const Settings& settings,
                     Ranks& world, Journal& journal, Heartbeat* heartbeat = nullptr,
                     std::size_t first = 0, const Cores& cores = {},
                     const MeasureAll& measure_all = {});

}  // namespace moebench
