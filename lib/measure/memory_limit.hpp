#pragma once

#include <cstddef>

#include "base/heartbeat.hpp"
#include "base/ranks.hpp"
#include "measure/device/queue.hpp"

namespace moebench {

/// The best rates of one rank while the others do the same, in bytes a microsecond.
struct MemoryRates {
  double read = 0;
  double write = 0;
  /// Bytes copied, each being read and written.
  double copy = 0;
};

/// Measures host memory at the largest working set that any rank passes. A rank that passes 0
/// stays idle, and if all do the rates are 0. Collective.
MemoryRates probe_memory(Ranks& ranks, Queue& host, std::size_t working_set_bytes,
                         Heartbeat* heartbeat = nullptr);

}  // namespace moebench
