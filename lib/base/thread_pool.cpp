#include "base/thread_pool.hpp"

#include <algorithm>
#include <future>
#include <system_error>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/relax.hpp"

namespace moebench {
namespace {

/// On macOS a yield drops the thread to the lowest priority, behind all other work on the machine,
/// for up to a time slice. That would be timed as part of the job.
void wait_a_moment() {
#ifdef __APPLE__
  relax();
#else
  std::this_thread::yield();
#endif
}

}  // namespace

ThreadPool::ThreadPool(std::size_t threads, const std::function<void(int)>& on_start) {
  try {
    while (size() < threads) {
      std::packaged_task<void()> start([&on_start, number = static_cast<int>(size())] {
        if (on_start) on_start(number);
      });
      std::future<void> started = start.get_future();
      workers_.emplace_back([this, first = std::move(start)]() mutable {
        first();
        serve();
      });
      started.get();
    }
  } catch (const std::system_error& error) {
    close();
    throw RunError("cannot start {} threads: {}; give fewer with --threads", threads, error.what());
  } catch (...) {
    close();
    throw;
  }
}

void ThreadPool::close() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  wake_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::share(std::size_t items, std::size_t grain, const Job& job) {
  {
    const std::scoped_lock lock(mutex_);
    job_ = &job;
    items_ = items;
    grain_ = std::max<std::size_t>(grain, 1);
    next_ = 0;
    ++generation_;
  }
  wake_.notify_all();
  take_shares(job);
  {
    const std::scoped_lock lock(mutex_);
    job_ = nullptr;
  }
  // What is left is one small share a thread, which ends sooner than a sleeper would wake.
  while (busy_ > 0) wait_a_moment();
}

void ThreadPool::start_polling() {
  if (workers_.empty()) return;
  {
    const std::scoped_lock lock(mutex_);
    ++poll_requests_;
  }
  wake_.notify_all();
}

void ThreadPool::take_shares(const Job& job) {
  const std::size_t parts = 4 * size();
  std::size_t first = next_;
  while (first < items_) {
    const std::size_t end = std::min(items_, first + std::max(grain_, (items_ - first) / parts));
    if (!next_.compare_exchange_weak(first, end)) continue;
    job(first, end);
    first = next_;
  }
}

void ThreadPool::serve() {
  std::uint64_t served = 0;
  std::uint64_t polled = 0;
  const auto has_job = [&] { return job_ != nullptr && generation_ != served; };
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [&] { return closing_ || has_job() || poll_requests_ != polled; });
    if (closing_) return;
    const bool idle = !has_job();
    served = generation_;
    polled = poll_requests_;
    if (idle) {
      lock.unlock();
      const double end = now_seconds() + 0.01;
      while (generation_ == served && now_seconds() < end) wait_a_moment();
      continue;
    }
    const Job& job = *job_;
    ++busy_;
    lock.unlock();
    take_shares(job);
    --busy_;
  }
}

}  // namespace moebench
