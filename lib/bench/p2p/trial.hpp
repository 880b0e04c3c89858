#pragma once

#include <optional>

#include "bench/context.hpp"
#include "moebench/copies.hpp"

namespace moebench {

/// An experiment of copies of that size, in which this rank sits out so far.
Experiment copy_experiment(const Context& context, std::string title, std::size_t bytes);

/// Batches of checked copies. With `away`, the rank sits there from its first sample on, having
/// touched its memory at home, and goes back when the trial ends. Collective.
std::unique_ptr<Trial> make_copy_trial(MpiRanks& team, const Backend& backend, const CopyPlan& plan,
                                       std::uint64_t seed, const Pinning& pinning,
                                       std::optional<CpuBinding> away);

}  // namespace moebench
