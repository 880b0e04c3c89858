#pragma once

#include <span>
#include <vector>

#include "measure/cuda/queue.hpp"
#include "measure/device/device.hpp"

namespace moebench {

/// The GPU that is current on this thread.
class CudaDevice final : public Device {
 public:
  /// `poller` outlives it.
  CudaDevice(const Poller& poller, int sms, std::size_t cache_bytes);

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

 private:
  const Poller& poller_;
  int sms_;
  std::size_t eviction_bytes_;
  CudaQueue main_queue_;
  std::vector<CudaQueue*> queues_;
  std::unique_ptr<Checks> checks_;
  Buffer eviction_;
};

std::unique_ptr<Checks> make_cuda_checks(CudaDevice& device);

}  // namespace moebench
