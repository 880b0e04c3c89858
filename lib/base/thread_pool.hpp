#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace moebench {

/// Threads that sleep between jobs, so that they take nothing from a back end timed beside them.
class ThreadPool {
 public:
  /// The caller counts as one of the `threads`. Each other one calls `on_start` with its number,
  /// from 1, before this returns, and what that throws is thrown here.
  explicit ThreadPool(std::size_t threads, const std::function<void(int)>& on_start = {});
  ~ThreadPool() { close(); }
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  std::size_t size() const { return workers_.size() + 1; }

  /// Blocks until `job(first, end)`, which must not throw, has handled all items. Threads take ever
  /// smaller shares as they become free, none but the last under `grain` items, so that efficiency
  /// cores and late starters hold nobody up. With one thread or one grain it is a plain call.
  template <class Work>
  void run(std::size_t items, std::size_t grain, const Work& job) {
    if (workers_.empty() || items <= grain) return job(std::size_t{0}, items);
    share(items, grain, std::cref(job));
  }
  /// Has the threads poll for the next job, for a few milliseconds at most. An idle core can take
  /// longer to wake than a short job lasts.
  void start_polling();

 private:
  using Job = std::function<void(std::size_t first, std::size_t end)>;

  void share(std::size_t items, std::size_t grain, const Job& job);
  void serve();
  void take_shares(const Job& job);
  void close();

  std::mutex mutex_;
  std::condition_variable wake_;
  const Job* job_ = nullptr;
  std::atomic<std::uint64_t> generation_ = 0;
  std::uint64_t poll_requests_ = 0;
  bool closing_ = false;
  std::size_t items_ = 0;
  std::size_t grain_ = 1;
  std::atomic<std::size_t> next_ = 0;
  std::atomic<std::size_t> busy_ = 0;
  std::vector<std::thread> workers_;
};

}  // namespace moebench
