#include <gtest/gtest.h>

#include <set>

#include "bench/context.hpp"
#include "measure/device/host_device.hpp"
#include "measure/sampler.hpp"

namespace moebench::test {
namespace {

/// A lone rank, its queue and its trial, which write down what the sampler asks of them.
class Witness final : public Ranks, public Queue, public Trial {
 public:
  std::string log;

  int rank() const override { return 0; }
  int size() const override { return 1; }
  void barrier() override { log += "| "; }
  void rest() override {}
  void max(std::span<double> /*values*/) override {}
  std::unique_ptr<Ranks> team(int /*colour*/) override { return nullptr; }

  std::unique_ptr<Event> make_event() override { return host().make_event(); }
  void record(Event& event) override { host().record(event); }
  void wait_for(const Event& /*event*/) override {}
  void submit(std::function<void(Stream)> work) override { work(nullptr); }
  void sleep(double /*seconds*/) override {}
  void compute(std::size_t /*units*/) override {}
  void synchronize() override { log += "sync "; }
  void hold() override { log += "hold "; }
  void release() override { log += "release "; }
  bool slipped() const override { return slips; }
  bool slips = false;
  std::function<void()> capture(std::function<void()> work) override {
    log += "capture ";
    work();
    return [this] { log += "replay "; };
  }

  Device& device() override { return *device_; }
  Queue* timed_queue() override { return this; }
  bool phases_take_time() const override { return has_phases; }
  bool has_phases = false;
  std::set<std::uint64_t> variants;
  void prepare(const Turn& turn) override { variants.insert(turn.variant); }
  void run(const Turn& turn, Timer& timer) override {
    if (has_phases && turn.phases) return timer.phase("inner_us", *this, [&] { log += "phases "; });
    log += "run ";
  }
  Fault check(const Turn& /*turn*/) override {
    log += "check; ";
    return {};
  }

  /// Takes two timed samples.
  StepSamples sample(Launch launch, std::size_t warmup = 1) {
    Trial* trial = this;
    return sample_trials(
        {&trial, 1},
        {{.samples = 2, .warmup = warmup}, 1, 1, 0, *this, *this, host(), {launch}})[0][0];
  }

 private:
  Queue& host() { return device_->main_queue(); }

  std::unique_ptr<Device> device_ = make_host_device({});
};

TEST(Launch, PlainWorkEndsBeforeAnyRankChecks) {
  Witness witness;
  witness.sample({});
  const std::string one = "| | run sync | check; ";
  EXPECT_EQ(witness.log, one + one + one);
}

TEST(Launch, GatedWorkIsQueuedBeforeTheRanksMeetExceptTheFirstTime) {
  Witness witness;
  witness.sample({.gated = true});
  const std::string gated = "hold run | | release sync | check; ";
  EXPECT_EQ(witness.log, "| | run sync | check; " + gated + gated);
}

TEST(Launch, ItsCostIsAFigureOfItsOwnWhereTheTimeLacksIt) {
  EXPECT_EQ(Witness().sample({.gated = true}).series.at(keys::launch_us).size(), 2);
  EXPECT_FALSE(Witness().sample({}).series.contains(keys::launch_us));
}

TEST(Launch, PhasesAreTimedInSamplesOfTheirOwnWithOtherInputs) {
  Witness witness;
  witness.has_phases = true;
  const StepSamples samples = witness.sample({.gated = true, .graph = true});
  const std::string both =
      "hold replay | | release sync | check; hold phases | | release sync | check; ";
  EXPECT_EQ(witness.log, "| | run sync | check; capture run " + both + both);
  EXPECT_EQ(witness.variants.size(), 5);
  for (const char* name : {keys::time_us, keys::launch_us, "inner_us"})
    EXPECT_EQ(samples.series.at(name).size(), 2) << name;
}

TEST(Launch, AGateThatOpenedEarlyIsRecorded) {
  Witness witness;
  EXPECT_FALSE(witness.sample({.gated = true}).gate_slipped);
  witness.slips = true;
  EXPECT_TRUE(witness.sample({.gated = true}).gate_slipped);
}

TEST(Launch, AGraphIsCapturedOnce) {
  Witness witness;
  witness.sample({.graph = true});
  const std::string one = "| | replay sync | check; ";
  EXPECT_EQ(witness.log, "| | run sync | check; capture run " + one + one);
}

TEST(Launch, WithoutWarmUpEveryTimedSampleIsStillAReplay) {
  Witness witness;
  witness.sample({.gated = true, .graph = true}, 0);
  EXPECT_EQ(witness.log,
            "capture run | | replay sync | check; hold replay | | release sync | check; ");
}

TEST(GpuFloor, IsTheSlowestOfNetworkLinksAndUncachedMemory) {
  const GpuLimits limits{.memory_rate = 1e9, .cache_bytes = 1000, .link_rate = 1e8};
  const Demand memory_bound = on_gpu({3000, 2000, 1, 100}, limits);
  EXPECT_DOUBLE_EQ(memory_bound.link_us, 4);
  EXPECT_EQ(memory_bound.read_bytes + memory_bound.written_bytes, 0);
  EXPECT_DOUBLE_EQ(on_gpu({3000, 2000, 1, 700}, limits).link_us, 7);
  EXPECT_DOUBLE_EQ(on_gpu({3000, 2000, 9, 700}, limits).link_us, 9);
  EXPECT_EQ(on_gpu({400, 400}, limits).link_us, 0);
}

TEST(GpuFloor, IsUnknownWhereDataCrossesALinkOfUnknownRate) {
  const GpuLimits limits{.memory_rate = 1e9, .link_rate = NAN};
  EXPECT_TRUE(std::isnan(on_gpu({3000, 2000, 0, 1}, limits).link_us));
  EXPECT_TRUE(std::isnan(on_gpu({3000, 2000, NAN}, limits).link_us));
  EXPECT_DOUBLE_EQ(on_gpu({3000, 2000}, limits).link_us, 5);
}

}  // namespace
}  // namespace moebench::test
