#pragma once

#include <vector>

#include "measure/experiment.hpp"
#include "measure/floor/probes.hpp"
#include "measure/sampler.hpp"

namespace moebench {

/// The least time that the hardware allows each step of an experiment.
class Floor {
 public:
  /// Collective over `ranks`, who run the experiment together. `whole_hosts` says that they are
  /// all.
  Floor(const Experiment& experiment, Cache cache, Ranks& ranks, bool whole_hosts, Probes& probes);

  /// Measures, and keeps the best so far. Call it before and after the samples, since a machine's
  /// speed drifts. Collective.
  void measure();
  /// Adds the rates that hold for all steps.
  void describe(Facts& facts) const;
  /// Adds the floor of a step with that demand, if it is known, and the rates that it rests on.
  void describe(Facts& facts, std::size_t step, const Demand& demand) const;

 private:
  /// Each is the largest over the ranks.
  struct Step {
    Mix mix;
    std::size_t core_bytes = 0;
    bool signals = false;
    Rate mixed;
    Rate lines;
  };

  Ranks& ranks_;
  Probes& probes_;
  bool split_;
  std::vector<Step> steps_;
  Rate read_;
  Rate write_;
  Rate copy_;
  double flag_us_ = 0;
};

}  // namespace moebench
