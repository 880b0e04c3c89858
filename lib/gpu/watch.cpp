#include "gpu/watch.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <thread>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "device/host_queue.hpp"

namespace moebench {

Watch::Watch(double timeout_seconds, bool cores_shared)
    : timeout_seconds_(timeout_seconds), cores_shared_(cores_shared) {}

cuda::Patience Watch::patience() const {
  return {static_cast<std::uint64_t>(std::min(1e9 * timeout_seconds_, 1e18)),
          reinterpret_cast<cuda::FailureWord*>(word_.get())};
}

void Watch::check() const {
  if (probe_) probe_();
  const auto [failure, peer] = std::bit_cast<cuda::FailureWord>(std::atomic_ref(word()).load());
  if (failure == cuda::Failure::none) return;
  if (failure == cuda::Failure::too_many_rows) {
    throw RunError(
        "a dispatch brought rank {} more rows than the routing has; its counts were corrupted",
        team_.at(peer));
  }
  throw RunError("a kernel of ipc waited {} s for rank {}; look at that rank, or raise --timeout",
                 timeout_seconds_, team_.at(peer));
}

void Watch::check_waiting(const char* what, double start_seconds) const {
  // A kernel that gives up can name the rank it waited for, so it goes first.
  constexpr double grace_seconds = 2;
  check();
  if (now_seconds() - start_seconds <= timeout_seconds_ + grace_seconds) return;
  throw RunError("{} did not finish in {} s; look for a rank that has stopped, or raise --timeout",
                 what, timeout_seconds_);
}

void Watch::until(const char* what, const std::function<bool()>& done) const {
  // Napping sooner would lengthen the waits that `async` times.
  const double spin_seconds = cores_shared_ ? 1e-4 : 0.5;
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

void Watch::cancel() const {
  std::atomic_ref(word()).store(
      std::bit_cast<std::uint32_t>(cuda::FailureWord{cuda::Failure::cancelled}));
}

}  // namespace moebench
