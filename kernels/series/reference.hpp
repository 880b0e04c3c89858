#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/series/problem.hpp"

namespace moebench {

inline constexpr double series_tolerance = 1e-5;

/// The definitions as plain FP64 loops, laid out as the output is.
std::vector<double> reference_values(const SeriesProblem& problem, std::span<const float> input);
void reference_values(const SeriesProblem& problem, std::span<const float> input,
                      std::span<double> values);

/// Describes the first output that is further from `expected` than series_tolerance, relative to
/// the expected value. A sum of both signs can cancel to nothing, so it is judged against no less
/// than a tenth of its terms' size: the deviation for a mean, sqrt(xx yy) for xy, and the length
/// for a likelihood.
std::optional<std::string> first_disagreement(const SeriesProblem& problem,
                                              std::span<const double> expected,
                                              const SeriesOutput& found);

/// Fills the output with NaN, so that what a run leaves unwritten cannot pass.
void spoil(const SeriesOutput& output);

}  // namespace moebench
