#pragma once

#include "run/watchdog/rank_monitor.hpp"

// A watchdog starts alone. Once MPI runs, rank 0's leads and the others follow it over TCP. They
// exchange nothing while rank 0 makes progress, and need no shared file system. A run has hung
// only when no rank makes progress, so long cases and ranks that sit one out are safe.
namespace moebench::watch {

/// Alone, as also behind a firewall, a host can name only its own ranks, and several may report.
/// Returns the rank's `lead` or `follow` when it comes. `leader_silent` says that rank 0's watchdog
/// has stopped answering.
Message watch_alone(RankMonitor& monitor, bool leader_silent = false);

/// One look of watch_alone(), which returns only if all is well.
void judge_alone(RankMonitor& monitor, bool leader_silent = false);

/// Judges the whole run, and ends it if need be.
[[noreturn]] void lead(RankMonitor& monitor, int ranks, bool other_hosts);

/// Returns if the leader cannot be reached, or no longer; true if it fell silent.
bool follow(RankMonitor& monitor, const std::string& contact);

}  // namespace moebench::watch
