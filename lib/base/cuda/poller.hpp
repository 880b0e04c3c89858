#pragma once

#include <functional>

#include "base/cuda/memory.hpp"

namespace moebench {

/// Every wait for the GPU polls through this. A blocking call would hang for good where a peer or
/// the network has failed.
struct Poller {
  double timeout_seconds = 0;
  /// Whether a wait soon gives up its core.
  bool cores_shared = false;
  /// Throws if something has failed in the background.
  std::function<void()> check = [] {};

  /// Checks, and throws RunError if `what`, which began at `start_seconds`, has taken too long.
  void check_waiting(const char* what, double start_seconds) const;
  void until(const char* what, const std::function<bool()>& done) const;
  void until_idle(cudaStream_t stream) const;
};

}  // namespace moebench
