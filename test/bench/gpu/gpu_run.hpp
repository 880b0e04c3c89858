#pragma once

#include <string>
#include <vector>

#include "support/csv.hpp"
#include "support/fixtures.hpp"
#include "support/process.hpp"

namespace moebench::test {

/// The words of `text`, which has no quotes.
Words words(std::string_view text);

/// A finished job and its run directory.
class GpuRun {
 public:
  struct Job {
    int ranks = 2;
    std::string arguments;
    /// NAME=VALUE settings for all ranks, and further ones for the last rank alone.
    std::string environment;
    std::string last_rank_environment;
    bool simulated = true;
  };

  /// Takes a warm-up and two samples a case, so that buffers and flags are used again.
  explicit GpuRun(const Job& job);

  const Outcome& outcome() const { return outcome_; }
  std::string path(std::string_view name = "") const { return scratch_.path("run/") += name; }
  std::string read(std::string_view name) const;
  Rows table(std::string_view name = "summary.csv") const { return read_csv(path(name)); }
  /// The rows of summary.csv that have all of these values.
  std::size_t count(const Row& wanted) const { return where(table(), wanted).size(); }

  /// Expects success, nothing that a stand-in refuses, and an `ok` case of every operation on every
  /// back end. Both are lists with commas.
  void expect_passed(std::string_view backends, std::string_view operations) const;

 private:
  Scratch scratch_;
  Outcome outcome_;
};

}  // namespace moebench::test
