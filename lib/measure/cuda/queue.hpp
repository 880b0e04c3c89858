#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "base/cuda/poller.hpp"
#include "measure/device/queue.hpp"

namespace moebench {

/// A CUDA stream.
class CudaQueue final : public Queue {
 public:
  /// `on_close` runs as it is destroyed.
  CudaQueue(const Poller& poller, int sms, std::function<void(const CudaQueue*)> on_close = {});
  ~CudaQueue() override;
  CudaQueue(const CudaQueue&) = delete;
  CudaQueue& operator=(const CudaQueue&) = delete;

  Stream stream() override {
    used_ = true;
    return stream_;
  }
  /// Whether anything may have been queued since synchronize().
  bool used() const { return used_; }

  /// Between any two kinds of memory, by a copy engine. Does not block.
  void copy(void* to, const void* from, std::size_t bytes);

  std::unique_ptr<Event> make_event() override;
  void record(Event& event) override;
  void wait_for(const Event& event) override;
  void submit(std::function<void(Stream)> work) override { work(stream()); }
  void sleep(double seconds) override;
  void compute(std::size_t units) override;
  void synchronize() override;

  void hold() override;
  void release() override;
  bool slipped() const override;
  std::function<void()> capture(std::function<void()> work) override;

 private:
  const Poller& poller_;
  int sms_;
  std::function<void(const CudaQueue*)> on_close_;
  cudaStream_t stream_ = nullptr;
  bool used_ = false;
  Buffer gate_;
  std::uint64_t holds_ = 0;
};

}  // namespace moebench
