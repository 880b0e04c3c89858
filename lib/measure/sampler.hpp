#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/heartbeat.hpp"
#include "base/names.hpp"
#include "base/options.hpp"
#include "base/ranks.hpp"
#include "measure/trial.hpp"

namespace moebench {

enum class Cache { fresh, warm, cold };
enum class Checking { all, first };

inline constexpr auto cache_names = std::to_array<Name<Cache>>(
    {{Cache::fresh, "fresh"}, {Cache::warm, "warm"}, {Cache::cold, "cold"}});
inline constexpr auto checking_names =
    std::to_array<Name<Checking>>({{Checking::all, "all"}, {Checking::first, "first"}});

/// How cases are sampled.
struct Settings {
  /// For these two, 0 leaves the choice to each experiment.
  std::size_t samples = 0;
  double case_seconds = 0;
  std::size_t warmup = 2;
  Cache cache = Cache::fresh;
  Checking checking = Checking::all;
};

std::vector<Option> settings_options();
Settings read_settings(const Arguments& arguments);

/// What this rank saw of one step of one trial.
struct StepSamples {
  /// A value for each sample, divided by the batch.
  std::map<std::string, std::vector<double>> series;
  /// Of the sample with the median time, if the trial asks for one.
  Timer::Timeline timeline;
  /// The first fault, with its rank and sample; empty if there was none.
  std::string fault;
  std::size_t wrong_samples = 0;
  /// Whether a gated sample started before all of it was queued.
  bool gate_slipped = false;
  /// Checked rounds after the timed ones.
  std::size_t soak_samples = 0;
};

struct Sampling {
  Settings settings;
  std::size_t steps = 1;
  std::size_t batch = 1;
  /// This rank's number in the run, for naming it in a fault.
  int rank = 0;
  /// The ranks whose slowest gives a sample its time.
  Ranks& team;
  /// The ranks that start each sample together: the team, or more.
  Ranks& together;
  /// A queue whose events follow the host's clock.
  Queue& host;
  /// For each trial; empty if all are launched plainly.
  std::vector<Launch> launches;
  /// How long to go on after the samples with rounds that are checked but not stored.
  double soak_seconds = 0;
  /// Told of each phase, outside the timed region, if not null.
  Heartbeat* heartbeat = nullptr;
  /// The heartbeat's name for each trial's steps, one trial after another; may be empty.
  std::vector<std::string> names;
};

/// Warms up, then samples the trials in turn until each has enough. Indexed by trial, then step.
/// Collective over `sampling.together`.
std::vector<std::vector<StepSamples>> sample_trials(std::span<Trial* const> trials,
                                                    const Sampling& sampling);

}  // namespace moebench
