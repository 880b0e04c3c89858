#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/host_memory.hpp"
#include "base/ranks.hpp"
#include "measure/trial.hpp"
#include "record/case.hpp"

namespace moebench {

struct Settings;

/// What one operation cannot avoid on this rank, from which its floor time follows.
struct Demand {
  /// Host memory: each input read once and each output written once.
  double read_bytes = 0;
  double written_bytes = 0;
  /// The time of the bytes that must cross a link; NaN if that link's rate is unknown.
  double link_us = 0;
  /// What must enter or leave this rank, whichever is more, if no peer needs the network.
  double peer_bytes = 0;
  /// On the host, what the mean rank's core must take from or hand to another's.
  double core_bytes = 0;
  /// Whether no rank can finish before it has heard from all others of its group.
  bool waits_for_all = false;
  /// Whether the output is written over the input.
  bool in_place = false;
};

struct PlannedCase {
  /// The key, participants and any facts known in advance.
  CaseRecord record;
  Demand demand;
};

/// One back end's part in an experiment.
struct Candidate {
  /// A case for each step of a sample.
  std::vector<PlannedCase> steps;
  /// A case for the steps together.
  std::optional<CaseRecord> total;
  /// If not empty, the cases are recorded as skipped with this reason.
  std::string skip_reason;
  MemoryNeed memory;
  Launch launch;
  /// Collective over `team`, which outlives the trial.
  std::function<std::unique_ptr<Trial>(Ranks& team)> make;

  void for_each_case(const std::function<void(CaseRecord&)>& visit) {
    for (PlannedCase& step : steps) visit(step.record);
    if (total) visit(*total);
  }
};

/// Cases that are measured side by side, their back ends taking turns. Every rank holds the same
/// list of experiments, though a rank that sits one out has no candidates in it.
struct Experiment {
  std::string title;
  std::vector<Candidate> candidates;
  std::size_t batch = 1;
  /// These hold unless the user chooses otherwise. 0 samples until the median is steady.
  std::size_t samples = 0;
  double case_seconds = 0.25;
  /// Ranks of one colour form a team, and a negative colour sits out. Without one, all take part.
  std::optional<int> colour;
  /// Whether all teams start each sample together. No rank may then sit out.
  bool lockstep = false;
  /// The options that make it smaller, for when it does not fit.
  std::string size_options;
  /// Whether not fitting skips it, instead of refusing the run.
  bool optional = false;
  /// How long to go on after the samples with rounds that are checked but not stored.
  double soak_seconds = 0;
  /// For cases that each rank makes by itself, on threads of its own: it finishes them in place of
  /// the candidates' trials. Collective over all ranks.
  std::function<void(std::span<CaseRecord>, const Settings&, Heartbeat&)> survey;

  MemoryNeed memory() const;
};

/// The batch that makes operations of this size long enough to time and still stay in cache.
std::size_t batch_for(std::size_t bytes);

/// A case's order is its experiment's number times this, plus its place in the experiment.
inline constexpr std::int64_t cases_per_experiment = 1000;

/// This rank's cases before any is measured, in the order in which the harness finishes them.
/// `first` is the number of the first experiment in the run.
std::vector<CaseRecord> planned_cases(std::span<const Experiment> experiments,
                                      std::size_t first = 0);

}  // namespace moebench
