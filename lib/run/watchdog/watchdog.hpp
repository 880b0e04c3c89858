#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <string>

#include "base/error.hpp"
#include "base/heartbeat.hpp"
#include "run/watchdog/channel.hpp"

namespace moebench {
namespace watch {
struct SharedState;
}

/// Ends a run that hangs, fails, loses a rank or gets SIGTERM, SIGINT or SIGHUP: one message, the
/// rank files and tables, and exit status 3 on every rank.
///
/// It is a process beside each rank, not a thread, because it must outlast SIGSTOP and SIGKILL and
/// cannot trust a heap that a hung rank has locked. It never calls MPI.
class Watchdog {
 public:
  using Tables = std::function<void(const std::filesystem::path& run)>;

  /// Forks, so make it before MPI, CUDA or any thread starts, and only one in a process.
  /// `write_tables` runs in the copy.
  Watchdog(double timeout_seconds, Tables write_tables);
  /// Unless the heartbeat has reached MPI_Finalize, the rank's exit counts as its death.
  ~Watchdog();
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;

  Heartbeat& heartbeat() const;

  /// On rank 0: returns the secret and addresses that all other ranks need.
  std::string lead(int ranks, bool other_hosts);
  void follow(int rank, const std::string& contact, bool on_leaders_host);
  /// Names the run to save; an empty path for none. `shared` says whether rank 0 sees this folder.
  void keep(const std::filesystem::path& run, bool shared = true);
  /// Before MPI_Finalize, with the status that every rank will exit with.
  void finish(ExitStatus status);
  /// Ends the run on all ranks, for an error that may be this rank's alone.
  [[noreturn]] void fail(const std::exception& failure);

 private:
  watch::SharedState* shared_ = nullptr;
  watch::Channel channel_;
  watch::Descriptor exit_pipe_;
  pid_t process_ = 0;
};

}  // namespace moebench
