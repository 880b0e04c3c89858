#include "base/cuda/poller.hpp"

#include <thread>

#include "base/clock.hpp"
#include "base/error.hpp"

namespace moebench {

void Poller::check_waiting(const char* what, double start_seconds) const {
  // A kernel that gives up can name the rank it waited for, so it goes first.
  constexpr double grace_seconds = 2;
  check();
  if (now_seconds() - start_seconds <= timeout_seconds + grace_seconds) return;
  throw RunError(
      "{} did not finish in {} s; look for a rank that has stopped, or raise the timeout", what,
      timeout_seconds);
}

void Poller::until(const char* what, const std::function<bool()>& done) const {
  // Napping sooner would lengthen the waits that a caller times.
  const double spin_seconds = cores_shared ? 1e-4 : 0.5;
  for (const double start = now_seconds(); !done();) {
    check_waiting(what, start);
    if (now_seconds() - start < spin_seconds) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }
  check();
}

void Poller::until_idle(cudaStream_t stream) const {
  until("the work on a CUDA stream",
        [stream] { return is_ready(cudaStreamQuery(stream), "cudaStreamQuery"); });
}

}  // namespace moebench
