#include <barrier>
#include <ctime>
#include <thread>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/strings.hpp"
#include "bench/layer/dense.hpp"
#include "bench/node/part.hpp"
#include "kernels/cpu/copy.hpp"
#include "measure/device/host_device.hpp"

namespace moebench {
namespace {

DenseShape core_product() { return {2.0 * 1024 * 1024 * 1024, Dtype::fp32}; }

double thread_cpu_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

/// A thread on each core. Unlike in a pool, each does its own share, so that one bad core shows.
class CoreThreads {
 public:
  explicit CoreThreads(std::size_t count)
      : gate_(static_cast<std::ptrdiff_t>(count + 1)), failures_(count) {
    for (std::size_t i = 0; i < count; ++i) threads_.emplace_back([this, i] { serve(i); });
  }
  ~CoreThreads() {
    job_ = nullptr;
    gate_.arrive_and_wait();
  }
  CoreThreads(const CoreThreads&) = delete;
  CoreThreads& operator=(const CoreThreads&) = delete;

  void run(std::function<void(std::size_t)> job) {
    job_ = std::move(job);
    gate_.arrive_and_wait();
    gate_.arrive_and_wait();
    for (const std::exception_ptr& failure : failures_) {
      if (failure) std::rethrow_exception(failure);
    }
  }

 private:
  void serve(std::size_t index) {
    for (gate_.arrive_and_wait(); job_; gate_.arrive_and_wait()) {
      failures_[index] = nullptr;
      try {
        job_(index);
      } catch (const std::exception&) {
        failures_[index] = std::current_exception();
      }
      gate_.arrive_and_wait();
    }
  }

  std::barrier<> gate_;
  std::function<void(std::size_t)> job_;
  std::vector<std::exception_ptr> failures_;
  std::vector<std::jthread> threads_;
};

/// One core's share of a test. Its own thread makes it, so that its memory is near.
class CoreWork {
 public:
  virtual ~CoreWork() = default;
  virtual void prepare() {}
  virtual void run() = 0;
  virtual Fault check() = 0;
  /// Whether run() needs no prepare(), and so can fill a sample of any length.
  virtual bool repeats() const { return false; }

 protected:
  std::unique_ptr<Device> device_ = make_host_device({});
};

class CoreCopy final : public CoreWork {
 public:
  explicit CoreCopy(std::size_t bytes)
      : bytes_(bytes), from_(device_->allocate(bytes)), to_(device_->allocate(bytes)) {}

  void prepare() override { device_->checks().fill_pattern({from_.get(), bytes_}, ++key_); }
  void run() override {
    cpu::copy(to_.get(), from_.get(), bytes_, cpu::Stores::streaming);
    cpu::finish_streaming();
  }
  Fault check() override { return pattern_fault(device_->checks(), {to_.get(), bytes_}, key_); }

 private:
  std::size_t bytes_;
  Buffer from_, to_;
  std::uint32_t key_ = 0;
};

class CoreProduct final : public CoreWork {
 public:
  void run() override { product_.run(); }
  Fault check() override { return product_.check(); }
  bool repeats() const override { return true; }

 private:
  static std::unique_ptr<LayerKernels> load() try {
    return make_host_layer_kernels(1, {});
  } catch (const RunError& error) {
    throw Untestable(error.what());
  }

  std::unique_ptr<LayerKernels> kernels_ = load();
  DenseProduct product_{*device_, *kernels_, core_product()};
};

/// The mean of a core's runs in one sample, by the clock and in processor time.
struct CoreSample {
  double seconds = 0;
  double busy = 0;
  Fault fault;
};

/// Checks every run but the last.
CoreSample sample_core(CoreWork& work) {
  // Several of the scheduler's slices, so that a process which shares the core cannot stay out.
  constexpr double least_busy_seconds = 0.04;
  constexpr int most_runs = 8;
  CoreSample sample;
  for (int runs = 1;; ++runs) {
    sample.seconds -= now_seconds();
    sample.busy -= thread_cpu_seconds();
    work.run();
    sample.busy += thread_cpu_seconds();
    sample.seconds += now_seconds();
    if (!work.repeats() || sample.busy >= least_busy_seconds || runs == most_runs)
      return {sample.seconds / runs, sample.busy / runs, sample.fault};
    if (Fault fault = work.check()) sample.fault = std::move(fault);
  }
}

class NumaTrial final : public Trial {
 public:
  NumaTrial(CoreThreads& threads, const NumaShape& shape, PartTest test)
      : threads_(threads), shape_(shape), works_(shape.cores.size()), samples_(works_.size()) {
    threads_.run([&](std::size_t i) {
      if (test == PartTest::product) {
        works_[i] = std::make_unique<CoreProduct>();
      } else {
        works_[i] = std::make_unique<CoreCopy>(shape.bytes);
      }
    });
  }

  Device& device() override { return *device_; }
  void prepare(const Turn& /*turn*/) override {
    threads_.run([&](std::size_t i) { works_[i]->prepare(); });
  }
  void run(const Turn& /*turn*/, Timer& /*timer*/) override {
    threads_.run([&](std::size_t i) { samples_[i] = sample_core(*works_[i]); });
  }
  void annotate(const Turn& /*turn*/, Timer& timer) override {
    timer.note(own_time_us, 1e6 * std::ranges::max(samples_, {}, &CoreSample::seconds).seconds);
    timer.note(keys::cpu_us, 1e6 * std::ranges::max(samples_, {}, &CoreSample::busy).busy);
  }
  Fault check(const Turn& /*turn*/) override {
    threads_.run([&](std::size_t i) {
      if (Fault fault = works_[i]->check()) samples_[i].fault = std::move(fault);
    });
    for (std::size_t i = 0; i < samples_.size(); ++i) {
      if (const Fault& fault = samples_[i].fault)
        return fmt::format("on CPU {}, {}", format_ranges(shape_.cores[i]), *fault);
    }
    return {};
  }

 private:
  CoreThreads& threads_;
  const NumaShape& shape_;
  std::unique_ptr<Device> device_ = make_host_device({});
  std::vector<std::unique_ptr<CoreWork>> works_;
  std::vector<CoreSample> samples_;
};

class NumaPart final : public Part {
 public:
  NumaPart(NumaShape shape, const Pinning& pinning)
      : shape_(std::move(shape)), pinning_(pinning), threads_(shape_.cores.size()) {}

  void enter() override {
    try {
      pinning_.move_thread(shape_.cores[0]);
      threads_.run([&](std::size_t i) { pinning_.move_thread(shape_.cores[i]); });
    } catch (const RunError&) {
      throw Untestable(
          "the host's first rank may not use all of its cores; give it the whole node");
    }
  }
  std::unique_ptr<Trial> make_trial(PartTest test) override {
    return std::make_unique<NumaTrial>(threads_, shape_, test);
  }

 private:
  NumaShape shape_;
  const Pinning& pinning_;
  CoreThreads threads_;
};

}  // namespace

double NumaShape::work(PartTest test) const {
  return static_cast<double>(cores.size()) *
         (test == PartTest::product ? core_product().flops() : 2 * static_cast<double>(bytes));
}

std::unique_ptr<Part> make_numa_part(const NumaShape& shape, const Pinning& pinning) {
  return std::make_unique<NumaPart>(shape, pinning);
}

}  // namespace moebench
