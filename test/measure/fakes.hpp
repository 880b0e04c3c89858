#pragma once

#include <functional>
#include <string>
#include <vector>

#include "measure/device/host_device.hpp"
#include "measure/experiment.hpp"

// Stand-ins that let the harness's timing be tested without depending on any real time.
namespace moebench::test {

/// A queue whose clock moves only when told to.
struct FakeQueue final : Queue {
  struct Mark final : Event {
    double us = 0;
    bool done() const override { return true; }
    void wait() const override {}
    double us_since(const Event& earlier) const override {
      return us - static_cast<const Mark&>(earlier).us;
    }
  };
  double now_us = 0;

  std::unique_ptr<Event> make_event() override { return std::make_unique<Mark>(); }
  void record(Event& event) override { static_cast<Mark&>(event).us = now_us; }
  void wait_for(const Event& /*event*/) override {}
  void submit(std::function<void(Stream)> work) override { work(nullptr); }
  void sleep(double seconds) override { now_us += 1e6 * seconds; }
  void compute(std::size_t units) override { now_us += static_cast<double>(units); }
  void synchronize() override {}
};

/// One rank, beside imagined ones whose values `others` folds in.
struct FakeRanks final : Ranks {
  std::function<void(std::span<double>)> others = [](std::span<double>) {};

  int rank() const override { return 1; }
  int size() const override { return 2; }
  void barrier() override {}
  void rest() override {}
  void max(std::span<double> values) override { others(values); }
  std::unique_ptr<Ranks> team(int colour) override {
    return colour < 0 ? nullptr : std::make_unique<FakeRanks>();
  }
};

/// Its operations take `time_us(call)` each; refilling and checking take a millisecond each.
struct FakeTrial final : Trial {
  FakeTrial(FakeQueue& queue, std::string& shared_log, char label)
      : clock(queue), log(shared_log), name(label) {}

  Device& device() override { return *host; }
  Queue* timed_queue() override { return &clock; }
  void prepare(const Turn& turn) override {
    clock.now_us += 1000;
    turns.push_back(turn);
  }
  void run(const Turn& turn, Timer& timer) override {
    log += name;
    const double us = time_us(turns.size() - 1) * static_cast<double>(turn.batch);
    timer.phase("half_us", clock, [&] { clock.now_us += us / 2; });
    clock.now_us += us / 2;
  }
  Fault check(const Turn& /*turn*/) override {
    clock.now_us += 1000;
    ++checks;
    return turns.size() - 1 == wrong_call ? Fault("element 3") : Fault();
  }

  FakeQueue& clock;
  std::string& log;
  char name;
  std::function<double(std::size_t)> time_us = [](std::size_t) { return 10.0; };
  std::size_t wrong_call = SIZE_MAX;
  std::vector<Turn> turns;
  std::size_t checks = 0;
  std::unique_ptr<Device> host = make_host_device({.eviction_bytes = 64});
};

}  // namespace moebench::test
