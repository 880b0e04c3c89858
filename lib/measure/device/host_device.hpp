#pragma once

#include "measure/device/device.hpp"

namespace moebench {

struct HostResources {
  /// How much a rank must write to push everything else out of its caches.
  std::size_t eviction_bytes = 0;
  /// Whether the rank has a second core to itself.
  bool spare_core = false;
};

std::unique_ptr<Device> make_host_device(const HostResources& resources);

}  // namespace moebench
