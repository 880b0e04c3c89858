#pragma once

#include <span>

#include "base/thread_pool.hpp"
#include "kernels/series/problem.hpp"

namespace moebench {

/// Runs the tuned kernel on the pool's threads, and blocks. How a series is cut up does not depend
/// on their number, which therefore changes no bit of the output.
void run_on_cpu(const SeriesProblem& problem, std::span<const float> input,
                const SeriesOutput& output, ThreadPool& pool);

}  // namespace moebench
