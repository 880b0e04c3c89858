#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

// How to start a job of one's own with the launcher of Open MPI, MPICH or Intel MPI.
namespace moebench {

struct HostRanks {
  std::string name;
  int ranks = 0;
};

/// $MOEBENCH_MPIEXEC, or else the one of the build; nothing if that is none that can be used.
std::optional<std::string> find_mpiexec();

/// Changes this process's environment, so that an mpiexec or a daemon of one that it becomes knows
/// of no other launcher and no allocation, binds nothing, and minds neither root nor few cores.
void leave_launch();
/// Whether leave_launch() was called by an ancestor of this process.
bool is_relaunched();

/// The words that start that many ranks on this host, up to the program.
std::vector<std::string> mpiexec_here(const std::string& mpiexec, int ranks);

/// The same for several hosts, of which this is the first. In place of ssh, mpiexec calls this
/// program, which leaves each other host's command in `folder`. That is not needed
/// once all commands have come.
std::vector<std::string> mpiexec_on(const std::string& mpiexec, std::span<const HostRanks> hosts,
                                    const std::filesystem::path& folder);
/// If `words` are such a call, leaves the command and returns its exit status, once that is told.
std::optional<int> relay_command(std::span<const std::string> words);

/// A call that stands for ssh, and waits.
struct Relay {
  /// For a shell. Empty if the call has not come yet.
  std::string command;
  pid_t process = 0;

  /// Lets it end as its command has. Later calls do nothing.
  void finish(int status);
};

/// That of each of the `hosts`.
std::vector<Relay> find_relays(std::span<const HostRanks> hosts,
                               const std::filesystem::path& folder);

}  // namespace moebench
