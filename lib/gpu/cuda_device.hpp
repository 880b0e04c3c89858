#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "base/dtype.hpp"
#include "gpu/cuda_queue.hpp"

namespace moebench {

/// The GPU that is current on this thread.
class CudaDevice final : public Device {
 public:
  /// `watch` outlives it.
  CudaDevice(Watch& watch, int sms, std::size_t cache_bytes);

  Watch& watch() const { return watch_; }
  int sms() const { return sms_; }
  /// The main queue's.
  cudaStream_t stream() { return main_queue_.stream(); }

  Buffer allocate(std::size_t bytes) override;
  void upload(std::byte* to, std::span<const std::byte> from) override;
  void download(std::span<std::byte> to, const std::byte* from) override;
  void clear(std::span<std::byte> data) override;
  Checks& checks() override { return *checks_; }

  CudaQueue& main_queue() override { return main_queue_; }
  std::unique_ptr<Queue> make_queue() override;
  void synchronize() override;
  bool runs_queues_in_parallel() const override { return true; }
  void evict_caches() override;

  /// Queues the division of `count` sums, which makes them averages.
  void divide(CudaQueue& queue, std::byte* sums, std::size_t count, Dtype dtype, int divisor) const;

 private:
  Watch& watch_;
  int sms_;
  std::size_t eviction_bytes_;
  CudaQueue main_queue_;
  std::vector<CudaQueue*> queues_;
  std::unique_ptr<Checks> checks_;
  Buffer eviction_;
};

std::unique_ptr<Checks> make_cuda_checks(CudaDevice& device);

/// A small array on the GPU with a pinned twin, so that copies between them need not block. They
/// go on the main queue, which must have finished one before the twin is used again.
template <class T>
class Mirror {
 public:
  Mirror(CudaDevice& device, std::size_t capacity)
      : queue_(device.main_queue()),
        capacity_(capacity),
        gpu_(device.allocate(capacity * sizeof(T))),
        host_(allocate_pinned(capacity * sizeof(T))) {}

  T* gpu() const { return reinterpret_cast<T*>(gpu_.get()); }
  std::span<T> host() const { return {reinterpret_cast<T*>(host_.get()), capacity_}; }

  void pull() const { queue_.copy(host_.get(), gpu_.get(), capacity_ * sizeof(T)); }
  /// The twin's first `count` values.
  void push(std::size_t count) const { queue_.copy(gpu_.get(), host_.get(), count * sizeof(T)); }
  void push(std::span<const T> values) const {
    std::copy(values.begin(), values.end(), host().begin());
    push(values.size());
  }

 private:
  CudaQueue& queue_;
  std::size_t capacity_;
  Buffer gpu_;
  Buffer host_;
};

}  // namespace moebench
