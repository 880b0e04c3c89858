#pragma once

#include <cstdint>
#include <span>

#include "kernels/series/problem.hpp"

namespace moebench {

enum class InputKind {
  returns,  ///< Returns in percent, whose volatility clusters.
  tiny,     ///< The same as fractions of a minute's move, near 1e-4.
  offset,   ///< Prices near 10,000 that differ in their last digits.
  spikes,   ///< Returns with a first value, and a few others, a million times the rest.
};

inline constexpr auto input_kind_names =
    std::to_array<Name<InputKind>>({{InputKind::returns, "returns"},
                                    {InputKind::tiny, "tiny"},
                                    {InputKind::offset, "offset"},
                                    {InputKind::spikes, "spikes"}});

/// Fills all of a problem's input, with the same bits on every platform. y depends linearly on x,
/// with noise.
void fill_input(const SeriesProblem& problem, InputKind kind, std::uint64_t seed,
                std::span<float> input);

}  // namespace moebench
