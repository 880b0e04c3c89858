#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "base/clock.hpp"
#include "measure/device/host_device.hpp"

namespace moebench {
namespace {

/// One recording of an event. Recording again makes a new one, so earlier waits keep their meaning.
struct Mark {
  double seconds = 0;
  std::atomic<bool> done = false;
};

class HostEvent final : public Event {
 public:
  bool done() const override { return !mark || mark->done.load(); }
  void wait() const override {
    if (mark) mark->done.wait(false);
  }
  double us_since(const Event& earlier) const override {
    return 1e6 * (time() - static_cast<const HostEvent&>(earlier).time());
  }

  std::shared_ptr<Mark> mark;  ///< Null after an inline recording, which must be cheap.
  double seconds = 0;

 private:
  double time() const { return mark ? mark->seconds : seconds; }
};

class HostQueue : public Queue {
 public:
  std::unique_ptr<Event> make_event() override { return std::make_unique<HostEvent>(); }
  void wait_for(const Event& event) override {
    submit([copy = static_cast<const HostEvent&>(event)](Stream /*stream*/) { copy.wait(); });
  }
  void sleep(double seconds) override {
    submit([seconds](Stream /*stream*/) {
      std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
    });
  }
  void compute(std::size_t units) override {
    submit([units](Stream /*stream*/) {
      volatile double value = 1;
      for (std::size_t i = 0; i < units; ++i) value = value * 0.5 + 1;
    });
  }
};

class InlineQueue final : public HostQueue {
 public:
  void record(Event& event) override {
    auto& host = static_cast<HostEvent&>(event);
    host.mark.reset();
    host.seconds = now_seconds();
  }
  void submit(std::function<void(Stream)> work) override { work(nullptr); }
  void synchronize() override {}
};

class WorkerQueue final : public HostQueue {
 public:
  explicit WorkerQueue(std::function<void(const Queue*)> on_close)
      : on_close_(std::move(on_close)), thread_([this] { serve(); }) {}
  ~WorkerQueue() override {
    {
      const std::lock_guard lock(mutex_);
      closing_ = true;
    }
    work_added_.notify_one();
    thread_.join();
    on_close_(this);
  }

  void record(Event& event) override {
    const auto mark = std::make_shared<Mark>();
    static_cast<HostEvent&>(event).mark = mark;
    submit([mark](Stream /*stream*/) {
      mark->seconds = now_seconds();
      mark->done = true;
      mark->done.notify_all();
    });
  }
  void submit(std::function<void(Stream)> work) override {
    {
      const std::lock_guard lock(mutex_);
      waiting_.push_back(std::move(work));
      ++unfinished_;
    }
    work_added_.notify_one();
  }
  void synchronize() override {
    std::unique_lock lock(mutex_);
    idle_.wait(lock, [this] { return unfinished_ == 0; });
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  void serve() {
#ifdef SCHED_BATCH
    // On a shared core, a waking worker would otherwise preempt a caller that should not wait.
    const sched_param no_priority{};
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &no_priority);
#endif
    std::unique_lock lock(mutex_);
    while (true) {
      work_added_.wait(lock, [this] { return closing_ || !waiting_.empty(); });
      if (waiting_.empty()) return;
      const std::function<void(Stream)> work = std::move(waiting_.front());
      waiting_.pop_front();
      lock.unlock();
      std::exception_ptr failure;
      try {
        work(nullptr);
      } catch (...) {
        // Later work still runs, or those who wait for its events would never wake.
        failure = std::current_exception();
      }
      lock.lock();
      if (!failure_) failure_ = failure;
      if (--unfinished_ == 0) idle_.notify_all();
    }
  }

  std::function<void(const Queue*)> on_close_;
  std::mutex mutex_;
  std::condition_variable work_added_;
  std::condition_variable idle_;
  std::deque<std::function<void(Stream)>> waiting_;
  std::size_t unfinished_ = 0;
  bool closing_ = false;
  std::exception_ptr failure_;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Queue> make_inline_queue() { return std::make_unique<InlineQueue>(); }

std::unique_ptr<Queue> make_worker_queue(std::function<void(const Queue*)> on_close) {
  return std::make_unique<WorkerQueue>(std::move(on_close));
}

}  // namespace moebench
