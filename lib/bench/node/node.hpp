#pragma once

#include <vector>

#include "base/options.hpp"
#include "bench/context.hpp"

namespace moebench {

/// `experiments`, with short checks of each node by itself before them, and with the state and the
/// error counters of its GPUs and ports read first and last. Collective.
std::vector<Experiment> with_node_checks(std::vector<Experiment> experiments,
                                         const Context& context);

/// A job whose benchmark has this option also writes the run's verdicts to that file.
Option prometheus_option();

}  // namespace moebench
