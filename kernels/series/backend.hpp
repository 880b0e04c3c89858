#pragma once

#include <memory>
#include <optional>
#include <span>

#include "kernels/series/problem.hpp"
#include "kernels/series/reference.hpp"

namespace moebench {

/// One problem's buffers on one back end, which outlives it. The caller may write both the input
/// and the output between runs.
class SeriesRunner {
 public:
  virtual ~SeriesRunner() = default;

  virtual std::span<float> input() = 0;
  virtual SeriesOutput output() = 0;
  /// Spoils the output and whatever leads up to it, so that what a run skips cannot pass.
  void spoil_results() {
    spoil(output());
    spoil_scratch();
  }
  virtual void spoil_scratch() {}
  /// Says that run() is about to be called.
  virtual void expect_run() {}
  /// Blocks until output() is complete. Returns the device's own time in seconds, if it has one.
  virtual std::optional<double> run() = 0;
};

class SeriesBackend {
 public:
  virtual ~SeriesBackend() = default;

  /// Allocates, and does whatever else should stay out of a call's time.
  virtual std::unique_ptr<SeriesRunner> prepare(const SeriesProblem& problem) = 0;
};

}  // namespace moebench
