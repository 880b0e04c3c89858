#pragma once

#include "base/strings.hpp"
#include "support/csv.hpp"
#include "support/fixtures.hpp"
#include "support/process.hpp"

namespace moebench::test {

/// Four sizes on two back ends. Each sample of `mpi` is one MPI_Allreduce, so call 2n starts size
/// n.
inline constexpr const char* sweep =
    "coll --op allreduce --sizes 256K:2M --backend mpi,shm --samples 2 --warmup 0";

/// The words that start a program under mishap.cpp.
Words with_mishap(const std::string& mishap);

/// Runs a command, and waits too for whatever it left running, so that a test fails by its time
/// limit if a job does not really end.
Outcome run_to_the_end(const Words& command);

/// The lines that moebench printed on stderr, without its warnings.
Words messages(const Outcome& outcome);

/// Words that run what follows them with a file system of that size on `folder`; none without root.
Words with_tmpfs(const std::string& folder, const std::string& size);

/// A run's folder, and the jobs that work on it.
class TroubledRun {
 public:
  explicit TroubledRun(int ranks = 2, std::string command = sweep)
      : ranks_(ranks), command_(std::move(command)) {}

  /// The launcher's whole command line.
  Words words(const std::string& mishap = "", const std::string& more = "") const;
  Outcome launch(const std::string& mishap = "", const std::string& more = "") const {
    return run_to_the_end(words(mishap, more));
  }
  Outcome resume(const std::string& mishap = "") const { return launch(mishap, "--resume"); }
  /// With a short --timeout, or a longer one if a busy machine did not reach the mishap in time.
  Outcome hang(const std::string& mishap) const;
  Outcome report() const { return run_moebench({"report", path()}); }
  void clear() const;

  std::string path(const std::string& name = "") const;
  Rows cases(const std::string& status) const;
  /// The names in raw/.
  Words files() const;

  Scratch scratch;

 private:
  int ranks_;
  std::string command_;
};

/// Whether every row of `before` is in `after`, cell for cell.
testing::AssertionResult kept(const Rows& before, const Rows& after);

}  // namespace moebench::test
