#pragma once

#include <cstddef>
#include <span>

#include "kernels/metal/arguments.hpp"
#include "kernels/series/problem.hpp"

namespace moebench::metal {

/// Turns the sums that the GPU left for each piece into each series' statistics, in the FP64 that
/// the GPU lacks.
void merge_pieces(const SeriesProblem& problem, const shader::Cut& cut,
                  std::span<const float> input, std::span<const float> partials,
                  std::span<double> statistics);

}  // namespace moebench::metal
