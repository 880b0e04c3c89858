#pragma once

#include <optional>
#include <string>

#include "kernels/series/backend.hpp"
#include "kernels/series/inputs.hpp"

namespace moebench {

/// Runs the problem once on made-up data. Describes the problem and the first wrong output, if any.
std::optional<std::string> disagreement_on(SeriesBackend& backend, const SeriesProblem& problem,
                                           InputKind kind, std::uint64_t seed = 1);

}  // namespace moebench
