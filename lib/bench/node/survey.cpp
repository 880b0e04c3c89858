#include "bench/node/survey.hpp"

#include <deque>
#include <future>
#include <set>

#include "base/blocks.hpp"
#include "base/clock.hpp"
#include "base/single_rank.hpp"
#include "base/statistics.hpp"
#include "bench/node/state.hpp"
#include "measure/device/host_device.hpp"

namespace moebench {
namespace {

/// Samples are taken in several passes, so that a short disturbance cannot spoil them all.
constexpr std::size_t survey_passes = 3;
constexpr std::size_t burn_in_stretches = 12;

/// Runs one part's tests, and keeps what they find in their cases.
class PartTester {
 public:
  PartTester(const PartPlan& plan, std::span<CaseRecord> cases, int rank)
      : plan_(plan), cases_(cases), rank_(rank), trials_(cases.size()) {
    for (CaseRecord& one : cases_) one.status = Status::ok;
  }

  const PartPlan& plan() const { return plan_; }
  std::uint64_t beats() const { return heartbeat_.beats(); }

  /// Allocates and warms up. It is not timed, so all parts do it at once.
  void start(std::size_t warmup) {
    each_test([&](std::size_t i) {
      trials_[i] = part_->make_trial(plan_.tests[i]);
      // A processor's sample is long enough to warm it up.
      if (warmup > 0) sample(i, plan_.bus_id.empty() ? 1 : warmup);
    });
  }

  void measure(PartTest test, std::size_t samples) {
    each_test([&](std::size_t i) {
      if (plan_.tests[i] != test) return;
      for (const auto& [name, values] : sample(i, samples)) {
        std::vector<double>& all = cases_[i].series[name].values;
        all.insert(all.end(), values.begin(), values.end());
      }
    });
  }

  /// Mostly products, which make the most heat. A stretch keeps its median time: on a CPU the
  /// threads' own, which other processes do not lengthen.
  void burn(double until) {
    constexpr std::size_t products_a_round = 8;
    // Where a round outlasts a stretch, there are fewer stretches.
    if (std::exchange(burning_, true) && now_seconds() >= until) return;
    std::vector<std::vector<double>> times(cases_.size());
    bool working = false;
    do {
      working = false;
      each_test([&](std::size_t i) {
        const std::size_t count = plan_.tests[i] == PartTest::product ? products_a_round : 1;
        auto series = sample(i, count);
        const auto& taken = series[plan_.bus_id.empty() ? keys::cpu_us : keys::time_us];
        times[i].insert(times[i].end(), taken.begin(), taken.end());
        cases_[i].facts[keys::soak_samples] += static_cast<double>(count);
        working = true;
      });
    } while (working && now_seconds() < until);
    for (std::size_t i = 0; i < times.size(); ++i) {
      if (!times[i].empty())
        cases_[i].series[keys::burn_in_us].values.push_back(Distribution(times[i]).median());
    }
  }

  void finish() {
    each_test([](std::size_t /*test*/) {});
    trials_.clear();
    part_.reset();
    for (const auto& [name, value] : load_) cases_[0].facts[keys::reading + name] = value;
  }

 private:
  /// Keeps the worst that NVML says. It is asked right after a product.
  void watch() {
    constexpr double interval_seconds = 0.1;
    if (plan_.bus_id.empty() || now_seconds() < watched_ + interval_seconds) return;
    watched_ = now_seconds();
    for (const auto& [name, value] : read_gpu_load(plan_.bus_id)) {
      double& worst = load_.emplace(name, value).first->second;
      if (name == "throttle_reasons") {
        worst = static_cast<double>(static_cast<std::uint64_t>(worst) |
                                    static_cast<std::uint64_t>(value));
      } else {
        worst = name == "clock_MHz" ? std::min(worst, value) : std::max(worst, value);
      }
    }
  }

  /// A test that fails ends there, and the others go on.
  void each_test(const std::function<void(std::size_t)>& step) {
    bool entered = false;
    for (std::size_t i = 0; i < cases_.size(); ++i) {
      if (ended_.contains(i)) continue;
      try {
        if (!part_) part_ = plan_.make();
        if (!entered) part_->enter();
        entered = true;
        step(i);
      } catch (const Untestable& obstacle) {
        end(i, Status::skipped, obstacle.what());
      } catch (const std::exception& failure) {
        end(i, Status::wrong, std::string("the test failed: ") + failure.what());
      }
    }
  }

  void end(std::size_t test, Status status, const std::string& note) {
    ended_.insert(test);
    if (cases_[test].status == Status::wrong) return;
    cases_[test].status = status;
    cases_[test].note = note;
  }

  std::map<std::string, std::vector<double>> sample(std::size_t test, std::size_t count) {
    SingleRank alone;
    Trial* const trial = trials_[test].get();
    Sampling sampling{{.samples = count, .warmup = 0}, 1, 1, rank_, alone, alone, *host_};
    sampling.heartbeat = &heartbeat_;
    StepSamples taken = std::move(sample_trials({&trial, 1}, sampling)[0][0]);
    if (plan_.tests[test] == PartTest::product) watch();
    CaseRecord& record = cases_[test];
    if (taken.wrong_samples > 0) {
      record.facts[keys::wrong_samples] += static_cast<double>(taken.wrong_samples);
      // Without its rank and sample, which count within this call only.
      const std::size_t start = taken.fault.find(", ", taken.fault.find("sample")) + 2;
      if (record.status != Status::wrong) record.note = taken.fault.substr(start);
      record.status = Status::wrong;
    }
    if (auto own = taken.series.extract(own_time_us))
      taken.series[keys::time_us] = std::move(own.mapped());
    return std::move(taken.series);
  }

  const PartPlan& plan_;
  std::span<CaseRecord> cases_;
  int rank_;
  std::unique_ptr<Queue> host_ = make_inline_queue();
  Heartbeat heartbeat_;
  std::unique_ptr<Part> part_;
  std::vector<std::unique_ptr<Trial>> trials_;
  std::set<std::size_t> ended_;
  Facts load_;
  double watched_ = 0;
  bool burning_ = false;
};

class Survey {
 public:
  Survey(std::span<const PartPlan> plans, std::span<CaseRecord> cases, const MpiRanks& hosts,
         Heartbeat& heartbeat)
      : machine_(hosts.on_this_machine()), heartbeat_(heartbeat) {
    for (const PartPlan& plan : plans) {
      testers_.emplace_back(plan, cases.first(plan.tests.size()), hosts.rank());
      cases = cases.subspan(plan.tests.size());
      if (!plan.bus_id.empty()) gpus_ = std::max(gpus_, static_cast<double>(plan.position + 1));
    }
    machine_->max({&gpus_, 1});
  }

  void run(const Settings& settings, double burn_in_seconds) {
    at_once([&](PartTester& tester) { tester.start(settings.warmup); });
    const Blocks samples(settings.samples, survey_passes);
    for (std::size_t pass = 0; pass < survey_passes; ++pass) {
      const std::size_t count = samples.first(pass + 1) - samples.first(pass);
      // Containers on one machine take turns, or each would measure the others.
      for (int host = 0; count > 0 && host < machine_->nodes(); ++host)
        take_pass(host == machine_->node(), count);
    }
    const double start = now_seconds();
    for (std::size_t i = 1; burn_in_seconds > 0 && i <= burn_in_stretches; ++i) {
      const double until = start + burn_in_seconds * static_cast<double>(i) / burn_in_stretches;
      at_once([&](PartTester& tester) { tester.burn(until); });
    }
    at_once(&PartTester::finish);
  }

 private:
  void take_pass(bool own_turn, std::size_t count) {
    const auto measure = [&](PartTest test, const std::function<bool(const PartPlan&)>& chosen) {
      at_once([&](PartTester& tester) {
        if (own_turn && chosen(tester.plan())) tester.measure(test, count);
      });
    };
    for (const PartTest test : {PartTest::product, PartTest::memory}) {
      measure(test, [](const PartPlan& plan) { return plan.bus_id.empty(); });
      if (gpus_ > 0) measure(test, [](const PartPlan& plan) { return !plan.bus_id.empty(); });
    }
    // GPUs may share their way to the host, so only one copies at a time.
    for (std::size_t gpu = 0; gpu < static_cast<std::size_t>(gpus_); ++gpu) {
      for (const PartTest test : {PartTest::to_gpu, PartTest::from_gpu})
        measure(test, [&](const PartPlan& plan) { return plan.position == gpu; });
    }
  }

  /// Blocks until every part of the machine has taken the step.
  void at_once(const std::function<void(PartTester&)>& step) {
    using namespace std::chrono_literals;
    std::vector<std::future<void>> running;
    running.reserve(testers_.size());
    for (PartTester& tester : testers_)
      running.push_back(std::async(std::launch::async, step, std::ref(tester)));
    for (std::future<void>& one : running) {
      while (one.wait_for(100ms) != std::future_status::ready) look();
      one.get();
    }
    heartbeat_.beat();
    machine_->rest();
  }

  /// Only a part's progress counts as the rank's, so that the watchdog sees a GPU that hangs.
  void look() {
    std::uint64_t beats = 0;
    for (const PartTester& tester : testers_) beats += tester.beats();
    if (std::exchange(beats_, beats) != beats) heartbeat_.beat();
  }

  std::unique_ptr<MpiRanks> machine_;
  Heartbeat& heartbeat_;
  std::deque<PartTester> testers_;
  double gpus_ = 0;
  std::uint64_t beats_ = 0;
};

}  // namespace

void survey_parts(std::span<const PartPlan> plans, std::span<CaseRecord> cases,
                  const Settings& settings, double burn_in_seconds, const MpiRanks& hosts,
                  Heartbeat& heartbeat) {
  Survey(plans, cases, hosts, heartbeat).run(settings, burn_in_seconds);
}

}  // namespace moebench
