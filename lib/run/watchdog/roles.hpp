#pragma once

#include "run/watchdog/ward.hpp"

// A watchdog starts alone. Once MPI runs, rank 0's leads and the others follow it over TCP. They
// exchange nothing while rank 0 makes progress.
namespace moebench::watch {

/// Returns the rank's `lead` or `follow` when it comes. `leader_silent` says that rank 0's watchdog
/// has stopped answering.
Message watch_alone(Ward& ward, bool leader_silent = false);

/// Judges the whole run, and ends it if need be.
[[noreturn]] void lead(Ward& ward, int ranks, bool other_hosts);

/// Returns if the leader cannot be reached, or no longer; true if it fell silent.
bool follow(Ward& ward, const std::string& invitation);

}  // namespace moebench::watch
