#pragma once

#include <map>
#include <optional>
#include <vector>

#include "diagnose/fabric.hpp"
#include "predict/stored_cases.hpp"
#include "report/document.hpp"

// Whether a run is normal for its hardware.
namespace moebench {

struct ExpectedCase {
  StoredCase stored;
  Estimate time;

  double percent() const { return 100 * time.us / stored.one->median_us(); }
};

/// The sizes of a sweep from which on every one is far below the hardware, rising.
struct SlowSweep {
  std::vector<ExpectedCase> cases;
  bool at_every_size = false;
};

/// It points into its run.
struct Expectations {
  std::optional<System> system;
  /// Whether the system was told by the GPU's name alone.
  bool guessed = false;
  /// The run's GPU, if it has cases that a system would serve.
  std::string gpu;
  std::map<const Case*, ExpectedCase> cases;
  /// The slowest first.
  std::vector<SlowSweep> slow;
  /// Of the largest size of each sweep.
  std::vector<double> final_percents;

  /// Empty if the case has none.
  const Estimate& of(const Case& one) const;
};

Expectations expectations_of(const Run& run, const std::optional<System>& given);

/// Gives the system's rates to links that were not stored with them: those of logs, and all if the
/// report names a system.
void apply_system(const Expectations& expected, bool newly_named, Fabric& fabric);

/// For the top of a summary; nothing unless a sweep is slow.
void report_slow(const Run& run, const Expectations& expected, Document& document);
/// Where none is slow: how the run stands to its hardware, or why that is not known.
void report_normal(const Expectations& expected, Document& document);

/// What in the record would explain a slow case, as sentences.
std::vector<std::string> likely_causes(const Run& run, const System& system,
                                       const StoredCase& slow);

}  // namespace moebench
