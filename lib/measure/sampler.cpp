#include "measure/sampler.hpp"

#include <algorithm>

#include "base/statistics.hpp"
#include "base/units.hpp"
#include "record/keys.hpp"

namespace moebench {
namespace {

constexpr std::size_t least_samples = 7;
constexpr std::size_t most_samples = 10000;
constexpr double steady_within = 0.02;

bool is_steady(std::span<const double> times) {
  const Distribution distribution(times);
  const Interval interval = distribution.median_interval();
  const double median = distribution.median();
  return std::max(interval.high - median, median - interval.low) <= steady_within * median;
}

/// All ranks have the same `times`, and so choose the same.
std::size_t median_sample(const std::vector<double>& times) {
  std::vector<double> sorted = times;
  std::ranges::sort(sorted);
  return std::ranges::find(times, sorted[(sorted.size() - 1) / 2]) - times.begin();
}

class Sampler {
 public:
  Sampler(std::span<Trial* const> trials, const Sampling& sampling)
      : trials_(trials),
        sampling_(sampling),
        settings_(sampling.settings),
        results_(trials.size(), std::vector<StepSamples>(sampling.steps)),
        slowest_(trials.size() * sampling.steps),
        timelines_(slowest_.size()),
        replays_(slowest_.size()) {
    for (std::size_t i = 0; i < slowest_.size(); ++i) timers_.emplace_back(sampling.host);
  }

  std::vector<std::vector<StepSamples>> run() {
    std::size_t round = 0;
    for (; round < settings_.warmup; ++round) take_round(round);
    const auto start = sampling_.host.make_event();
    const auto now = sampling_.host.make_event();
    sampling_.host.record(*start);
    do {
      take_round(round++);
      sampling_.host.record(*now);
    } while (!enough(round - settings_.warmup, 1e-6 * now->us_since(*start)));
    if (sampling_.soak_seconds > 0) soak(round, *start, *now);
    for (std::size_t i = 0; i < timelines_.size(); ++i) {
      if (timelines_[i].empty()) continue;
      results_[i / sampling_.steps][i % sampling_.steps].timeline =
          std::move(timelines_[i][median_sample(slowest_[i])]);
    }
    return std::move(results_);
  }

 private:
  void enter(Phase phase) const {
    if (sampling_.heartbeat != nullptr) sampling_.heartbeat->enter(phase);
  }

  void soak(std::size_t round, Event& start, Event& now) {
    soaking_ = true;
    sampling_.host.record(start);
    do {
      take_round(round++);
      sampling_.host.record(now);
    } while (!sampling_.together.agree(1e-6 * now.us_since(start) >= sampling_.soak_seconds));
  }

  void take_round(std::size_t round) {
    std::vector<double> times(slowest_.size());
    for (std::size_t trial = 0; trial < trials_.size(); ++trial) {
      for (std::size_t step = 0; step < sampling_.steps; ++step) {
        times[trial * sampling_.steps + step] = take_turn(trial, step, round, false);
      }
      if (!trials_[trial]->phases_take_time() || round < settings_.warmup || soaking_) continue;
      for (std::size_t step = 0; step < sampling_.steps; ++step)
        take_turn(trial, step, round, true);
    }
    enter(Phase::comparing);
    if (round < settings_.warmup || soaking_) return;
    sampling_.team.max(times);
    for (std::size_t i = 0; i < times.size(); ++i) slowest_[i].push_back(times[i]);
  }

  /// A first call may connect or allocate. Behind a gate it would wait for ever, and in a capture
  /// it is best avoided, unless the sample is timed and so must be what its label says.
  Launch launch_for(Launch usual, std::size_t round, bool for_phases) const {
    if (for_phases) return {.gated = usual.gated};
    return round > 0 ? usual : Launch{.graph = usual.graph && settings_.warmup == 0};
  }

  Turn turn_for(const Trial& trial, std::size_t step, std::size_t round, bool for_phases) const {
    const bool warm = settings_.cache == Cache::warm;
    // Other inputs than the timed sample's, whose outputs would otherwise pass the check again.
    const std::uint64_t variant = round + (for_phases ? std::uint64_t{1} << 32U : 0);
    return {step,
            sampling_.batch,
            warm ? 0 : variant,
            !warm || variant == 0,
            for_phases || !trial.phases_take_time(),
            sampling_.heartbeat};
  }

  /// A turn `for_phases` adds only the figures that the timed one before it lacks.
  double take_turn(std::size_t index, std::size_t step, std::size_t round, bool for_phases) {
    Trial& trial = *trials_[index];
    Timer& timer = timers_[index * sampling_.steps + step];
    StepSamples& result = results_[index][step];
    const Turn turn = turn_for(trial, step, round, for_phases);

    if (sampling_.heartbeat != nullptr && !sampling_.names.empty())
      sampling_.heartbeat->name(sampling_.names[index * sampling_.steps + step]);
    enter(Phase::preparing);
    timer.phase(keys::check_us, [&] { trial.prepare(turn); });
    if (settings_.cache == Cache::cold) trial.device().evict_caches();
    Queue& queue = trial.timed_queue() != nullptr ? *trial.timed_queue() : sampling_.host;
    const Launch usual = sampling_.launches.empty() ? Launch() : sampling_.launches[index];
    const Launch launch = launch_for(usual, round, for_phases);
    std::function<void()>& replay = replays_[index * sampling_.steps + step];
    if (launch.graph && !replay)
      replay = queue.capture([&trial, turn, &timer] { trial.run(turn, timer); });
    const auto run = [&] { launch.graph ? replay() : trial.run(turn, timer); };
    const auto start = [&] {
      timer.phase(keys::time_us, queue,
                  [&] { usual.gated ? timer.phase(keys::launch_us, run) : run(); });
    };
    if (launch.gated) {
      queue.hold();
      start();
    }
    enter(Phase::lining_up);
    // A rank that waited long leaves the first barrier late, which the others would time.
    sampling_.together.barrier();
    sampling_.together.barrier();
    enter(Phase::running);
    launch.gated ? queue.release() : start();
    queue.synchronize();
    if (launch.gated && queue.slipped()) result.gate_slipped = true;
    enter(Phase::closing_sample);
    // Checking at once would take memory bandwidth from ranks that are still being timed.
    sampling_.together.barrier();
    enter(Phase::checking);
    trial.annotate(turn, timer);

    Fault fault;
    if (settings_.checking == Checking::all || round == settings_.warmup || soaking_) {
      timer.phase(keys::check_us, [&] { fault = trial.check(turn); });
    }
    const bool timed = round >= settings_.warmup;
    if (fault && result.wrong_samples++ == 0) {
      result.fault =
          fmt::format("rank {}, {}sample {}, {}", sampling_.rank, timed ? "" : "warm-up ",
                      timed ? round - settings_.warmup : round, *fault);
    }
    if (timed && !soaking_ && turn.phases && trial.has_timeline(step))
      timelines_[index * sampling_.steps + step].push_back(timer.timeline(keys::time_us));
    auto figures = timer.take();
    if (soaking_) ++result.soak_samples;
    if (!timed || soaking_) return 0;
    for (const auto& [name, value] : figures) {
      std::vector<double>& series = result.series[name];
      if (series.size() <= round - settings_.warmup)
        series.push_back(value / static_cast<double>(sampling_.batch));
    }
    return result.series[keys::time_us].back();
  }

  bool enough(std::size_t samples, double seconds) {
    if (settings_.samples > 0) return samples >= settings_.samples;
    if (samples < least_samples) return false;
    // Sorting after every sample would cost more than the samples of a short case.
    if (!steady_ && samples >= next_look_) {
      steady_ = std::all_of(slowest_.begin(), slowest_.end(), is_steady);
      next_look_ = samples + 1 + samples / 16;
    }
    const bool out_of_time =
        seconds >= settings_.case_seconds * static_cast<double>(slowest_.size());
    return sampling_.together.agree(steady_ || out_of_time || samples >= most_samples);
  }

  std::span<Trial* const> trials_;
  const Sampling& sampling_;
  const Settings& settings_;
  std::vector<std::vector<StepSamples>> results_;
  std::vector<std::vector<double>> slowest_;
  std::vector<std::vector<Timer::Timeline>> timelines_;
  std::vector<Timer> timers_;
  std::vector<std::function<void()>> replays_;
  bool steady_ = false;
  bool soaking_ = false;
  std::size_t next_look_ = 0;
};

}  // namespace

std::vector<Option> settings_options() {
  const Settings usual;
  return {
      {"--samples", "N", "Take exactly N samples, instead of sampling until the median is steady"},
      {"--warmup", "N", "Untimed samples before a case", std::to_string(usual.warmup)},
      {"--case-time", "SECONDS",
       "Stop sampling a case after this long, though not before 7 samples [0.25]"},
      {"--cache", "MODE",
       "fresh rewrites inputs for each sample, warm keeps them, cold evicts them",
       name_in(cache_names, usual.cache)},
      {"--check", "WHICH", "Check all samples, or only the first of a case",
       name_in(checking_names, usual.checking)},
  };
}

Settings read_settings(const Arguments& arguments) {
  constexpr std::size_t most = 10'000'000;
  return {.samples = arguments.given("--samples") ? arguments.count("--samples", 1, most) : 0,
          .case_seconds = arguments.given("--case-time")
                              ? parse_seconds(arguments.text("--case-time"), "--case-time")
                              : 0,
          .warmup = arguments.count("--warmup", 0, most),
          .cache = parse_name(cache_names, arguments.text("--cache"), "--cache"),
          .checking = parse_name(checking_names, arguments.text("--check"), "--check")};
}

std::vector<std::vector<StepSamples>> sample_trials(std::span<Trial* const> trials,
                                                    const Sampling& sampling) {
  return Sampler(trials, sampling).run();
}

}  // namespace moebench
