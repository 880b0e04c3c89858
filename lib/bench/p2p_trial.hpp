#pragma once

#include <optional>

#include "bench/site.hpp"

namespace moebench {

/// An experiment of copies of that size, in which this rank sits out so far.
Experiment copy_experiment(const Site& site, std::string title, std::size_t bytes);

/// Batches of checked copies. With `away`, the rank sits there from its first sample on, having
/// touched its memory at home, and goes back when the trial ends. Collective.
std::unique_ptr<Trial> make_copy_trial(Communicator& team, const Backend& backend,
                                       const CopyPlan& plan, std::uint64_t seed,
                                       const Seating& seating, std::optional<Seat> away);

}  // namespace moebench
