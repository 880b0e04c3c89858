#pragma once

#include <memory>

#include "measure/device/checks.hpp"
#include "measure/device/device.hpp"
#include "measure/device/queue.hpp"

namespace moebench {

struct HostResources {
  /// How much a rank must write to push everything else out of its caches.
  std::size_t eviction_bytes = 0;
  /// Whether the rank has a second core to itself.
  bool spare_core = false;
};

std::unique_ptr<Device> make_host_device(const HostResources& resources);

/// A check stopped at data that a second look finds right, which is a fault too.
Difference unsteady(std::size_t element);

std::unique_ptr<Checks> make_host_checks();

/// A queue whose work runs at once on the calling thread. Its events read the host's clock.
std::unique_ptr<Queue> make_inline_queue();

/// A queue with a thread of its own, which sleeps when idle. `on_close` runs as it is destroyed.
std::unique_ptr<Queue> make_worker_queue(std::function<void(const Queue*)> on_close);

}  // namespace moebench
