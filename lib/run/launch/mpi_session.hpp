#pragma once

#include <functional>
#include <string>

#include "base/error.hpp"
#include "base/mpi/mpi_ranks.hpp"
#include "run/launch/early_pinning.hpp"

namespace moebench {

/// MPI's lifetime. Make at most one in a process.
class MpiSession {
 public:
  /// A thread level above the default can slow small messages.
  explicit MpiSession(int level = MPI_THREAD_SINGLE, EarlyPinning pinned = {});
  ~MpiSession();
  MpiSession(const MpiSession&) = delete;
  MpiSession& operator=(const MpiSession&) = delete;

  int rank() const { return rank_; }
  const EarlyPinning& early_pinning() const { return pinned_; }
  /// The level that MPI gave: "single", "funneled", "serialized" or "multiple".
  std::string thread_level() const;
  bool allows_threads() const { return level_ >= MPI_THREAD_SERIALIZED; }

  /// Runs `job` and gives every rank rank 0's status, so that none exits before it has printed.
  /// An InputError must be thrown on all ranks, and is printed once. Any other failure may be one
  /// rank's alone, so that rank prints it and aborts the run.
  ExitStatus run(const std::function<ExitStatus()>& job) const;

 private:
  EarlyPinning pinned_;
  int rank_ = 0;
  int level_ = MPI_THREAD_SINGLE;
};

/// Runs `action`, which may fail on some ranks only, such as reading a file. If it throws an Error
/// on any, all ranks throw the first such rank's message as an InputError. Collective.
void agree_on_input(MpiRanks& comm, const std::function<void()>& action);

}  // namespace moebench
