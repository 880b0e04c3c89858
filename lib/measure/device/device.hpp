#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "measure/device/checks.hpp"
#include "measure/device/queue.hpp"

namespace moebench {

/// A kind of memory and the queues that work on it: the host, or one GPU.
class Device {
 public:
  virtual ~Device() = default;

  /// Zeroed, and so first touched by the caller. Aligned to a cache line at least.
  virtual Buffer allocate(std::size_t bytes) = 0;
  /// Between host and device memory. These block.
  virtual void upload(std::byte* to, std::span<const std::byte> from) = 0;
  virtual void download(std::span<std::byte> to, const std::byte* from) = 0;
  virtual void clear(std::span<std::byte> data) = 0;
  virtual Checks& checks() = 0;

  /// Where ordinary work goes. On the host that is the calling thread.
  virtual Queue& main_queue() = 0;
  /// A queue that runs beside the caller. The device outlives it.
  virtual std::unique_ptr<Queue> make_queue() = 0;
  /// Blocks until every queue of the device is idle.
  virtual void synchronize() = 0;
  /// Whether two queues can compute at once without taking each other's processor.
  virtual bool runs_queues_in_parallel() const = 0;

  virtual void evict_caches() = 0;
};

}  // namespace moebench
