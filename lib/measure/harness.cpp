#include "measure/harness.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "base/clock.hpp"
#include "measure/device/host_device.hpp"
#include "measure/floor/floor.hpp"
#include "measure/progress.hpp"
#include "record/keys.hpp"

namespace moebench {
namespace {

Settings settings_for(const Experiment& experiment, Settings settings) {
  if (settings.samples == 0) settings.samples = experiment.samples;
  if (settings.case_seconds == 0) settings.case_seconds = experiment.case_seconds;
  return settings;
}

double estimate_seconds(const Experiment& experiment, const Settings& settings) {
  constexpr double bytes_a_second = 8e9;
  const std::size_t fixed = settings.samples;
  const auto rounds = static_cast<double>(settings.warmup + (fixed > 0 ? fixed : 7) + 3);
  const double sampling = settings.case_seconds * static_cast<double>(experiment.candidates.size());
  const double memory = experiment.memory().host_bytes();
  return 0.001 + experiment.soak_seconds + rounds * memory / bytes_a_second +
         (fixed > 0 || memory == 0 ? 0 : sampling / 2);
}

void append_note(std::string& note, const std::string& more) {
  note += note.empty() ? more : "; " + more;
}

void record_step(CaseRecord& record, StepSamples samples) {
  record.status = samples.wrong_samples > 0 ? Status::wrong : Status::ok;
  if (samples.wrong_samples > 0) {
    append_note(record.note, samples.fault);
    append_note(record.note, counted(samples.wrong_samples, "wrong sample") + " on this rank");
  }
  if (samples.gate_slipped)
    append_note(record.note, "the gate opened early, so launching is timed too");
  if (samples.soak_samples > 0)
    record.facts[keys::soak_samples] = static_cast<double>(samples.soak_samples);
  for (auto& [name, values] : samples.series) record.series[name].values = std::move(values);
  for (auto& [name, times] : samples.timeline)
    record.series[keys::timeline + name] = {Fold::each, std::move(times)};
}

/// Adds a step to the case of all steps together, sample by sample.
void add_to_total(CaseRecord& total, const CaseRecord& step) {
  if (step.status == Status::wrong) append_note(total.note, step.key.op + ": " + step.note);
  total.status = std::max(total.status, step.status);
  for (const char* name : {keys::time_us, keys::launch_us, keys::check_us}) {
    if (!step.series.contains(name)) continue;
    const std::vector<double>& values = step.series.at(name).values;
    std::vector<double>& sums = total.series[name].values;
    sums.resize(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) sums[i] += values[i];
  }
  if (step.facts.contains(keys::floor_us))
    total.facts[keys::floor_us] += step.facts.at(keys::floor_us);
}

class Harness {
 public:
  Harness(const Settings& settings, Ranks& world, Journal& journal, Heartbeat& heartbeat,
          const Cores& cores)
      : settings_(settings),
        world_(world),
        journal_(journal),
        heartbeat_(heartbeat),
        probes_(cores, *host_, heartbeat) {}

  /// If set, it gets a copy of each measured case.
  std::optional<std::vector<CaseRecord>> copies;

  /// `plan` is the experiment's planned_cases().
  void run(const Experiment& experiment, std::span<const CaseRecord> plan) {
    heartbeat_.begin(Phase::teaming, experiment.title,
                     experiment.lockstep ? 0 : experiment.colour.value_or(0));
    if (experiment.survey) return survey(experiment, {plan.begin(), plan.end()});
    const std::unique_ptr<Ranks> own_team =
        experiment.colour ? world_.team(*experiment.colour) : nullptr;
    Ranks* team = experiment.colour ? own_team.get() : &world_;
    if (team != nullptr) {
      Ranks& together = experiment.lockstep ? world_ : *team;
      // The probes' buffers and the trials' never exist at once, which keeps the peak memory down.
      heartbeat_.enter(Phase::probing);
      Floor floor(experiment, settings_.cache, together, &together == &world_, probes_);
      floor.measure();
      std::vector<std::vector<StepSamples>> samples = measure(experiment, *team, together);
      floor.measure();
      heartbeat_.enter(Phase::recording);
      auto next = samples.begin();
      for (const Candidate& candidate : experiment.candidates) {
        if (candidate.skip_reason.empty())
          record(experiment, candidate, plan, std::move(*next++), floor);
        plan = plan.subspan(candidate.steps.size() + (candidate.total ? 1 : 0));
      }
    }
    heartbeat_.enter(Phase::resting);
    if (experiment.colour) world_.rest();
  }

 private:
  void survey(const Experiment& experiment, std::vector<CaseRecord> cases) {
    heartbeat_.enter(Phase::running);
    experiment.survey(cases, settings_for(experiment, settings_), heartbeat_);
    heartbeat_.enter(Phase::recording);
    for (CaseRecord& one : cases) store(std::move(one));
    heartbeat_.enter(Phase::resting);
    world_.rest();
  }

  std::vector<std::vector<StepSamples>> measure(const Experiment& experiment, Ranks& team,
                                                Ranks& together) {
    Sampling sampling{settings_for(experiment, settings_),
                      0,
                      experiment.batch,
                      world_.rank(),
                      team,
                      together,
                      *host_};
    sampling.soak_seconds = experiment.soak_seconds;
    sampling.heartbeat = &heartbeat_;
    std::vector<std::unique_ptr<Trial>> owners;
    std::vector<Trial*> trials;
    for (const Candidate& candidate : experiment.candidates) {
      if (!candidate.skip_reason.empty()) continue;
      for (const PlannedCase& step : candidate.steps)
        sampling.names.push_back(step.record.key.describe());
      heartbeat_.name(sampling.names.back());
      heartbeat_.enter(Phase::allocating);
      trials.push_back(owners.emplace_back(candidate.make(team)).get());
      sampling.steps = candidate.steps.size();
      sampling.launches.push_back(candidate.launch);
    }
    if (trials.empty()) return {};
    auto samples = sample_trials(trials, sampling);
    heartbeat_.name(experiment.title);
    heartbeat_.enter(Phase::freeing);
    return samples;
  }

  void record(const Experiment& experiment, const Candidate& candidate,
              std::span<const CaseRecord> plan, std::vector<StepSamples> samples,
              const Floor& floor) {
    const auto planned = [&](std::size_t offset) {
      CaseRecord record = plan[offset];
      record.status = Status::ok;
      record.facts[keys::batch] = static_cast<double>(experiment.batch);
      record.facts[keys::warmup] = static_cast<double>(settings_.warmup);
      record.facts[keys::memory_bytes] = candidate.memory.host_bytes() + candidate.memory.gpu_bytes;
      if (candidate.memory.gpu_bytes == 0) floor.describe(record.facts);
      return record;
    };
    CaseRecord total = candidate.total ? planned(samples.size()) : CaseRecord{};
    for (std::size_t step = 0; step < samples.size(); ++step) {
      CaseRecord record = planned(step);
      floor.describe(record.facts, step, candidate.steps[step].demand);
      record_step(record, std::move(samples[step]));
      add_to_total(total, record);
      store(std::move(record));
    }
    if (candidate.total) store(std::move(total));
  }

  /// A case that an earlier attempt finished stays, unless wrong data would go unreported.
  void store(CaseRecord record) {
    if (copies) copies->push_back(record);
    const std::size_t index = journal_.index_of(record.order);
    const Status before = journal_.record().cases.at(index).status;
    if (before == Status::incomplete || record.status > before)
      journal_.finish_case(index, std::move(record));
  }

  const Settings& settings_;
  Ranks& world_;
  Journal& journal_;
  Heartbeat& heartbeat_;
  std::unique_ptr<Queue> host_ = make_inline_queue();
  Probes probes_;
};

}  // namespace

void run_experiments(std::span<const Experiment> experiments, const Settings& settings,
                     Ranks& world, Journal& journal, Heartbeat* heartbeat, std::size_t first,
                     const Cores& cores, const MeasureAll& measure_all) {
  // It stays 0 for an experiment in which this rank has nothing left to measure.
  std::vector<double> estimates(experiments.size());
  for (const CaseRecord& record : journal.record().cases) {
    const auto number = static_cast<std::size_t>(record.order / cases_per_experiment);
    if (record.status != Status::incomplete || number < first || number >= first + estimates.size())
      continue;
    const Experiment& experiment = experiments[number - first];
    estimates[number - first] = estimate_seconds(experiment, settings_for(experiment, settings));
  }
  world.max(estimates);
  Progress progress(estimates, isatty(STDERR_FILENO) != 0);
  const auto show = [&](const std::string& text) {
    if (world.rank() == 0) std::fputs(text.c_str(), stderr);
  };

  Heartbeat unwatched;
  Harness harness(settings, world, journal, heartbeat != nullptr ? *heartbeat : unwatched, cores);
  if (measure_all) {
    return measure_all([&](std::size_t i) {
      const std::vector<CaseRecord>& cases = harness.copies.emplace();
      harness.run(experiments[i], planned_cases(experiments.subspan(i, 1), first + i));
      return cases;
    });
  }
  const double start = now_seconds();
  for (std::size_t i = 0; i < experiments.size(); ++i) {
    if (estimates[i] == 0) continue;
    show(progress.starting(i, experiments[i].title, now_seconds() - start));
    harness.run(experiments[i], planned_cases(experiments.subspan(i, 1), first + i));
  }
  show(progress.finished());
}

}  // namespace moebench
