#include "measure/cuda/device.hpp"

#include "kernels/cuda/control.hpp"

namespace moebench {

CudaDevice::CudaDevice(const Poller& poller, int sms, std::size_t cache_bytes)
    : poller_(poller),
      sms_(sms),
      eviction_bytes_(2 * cache_bytes),
      main_queue_(poller, sms),
      checks_(make_cuda_checks(*this)) {}

Buffer CudaDevice::allocate(std::size_t bytes) {
  Buffer buffer = allocate_gpu(bytes);
  clear({buffer.get(), bytes});
  return buffer;
}

void CudaDevice::upload(std::byte* to, std::span<const std::byte> from) {
  main_queue_.copy(to, from.data(), from.size());
  main_queue_.synchronize();
}

void CudaDevice::download(std::span<std::byte> to, const std::byte* from) {
  main_queue_.copy(to.data(), from, to.size());
  main_queue_.synchronize();
}

void CudaDevice::clear(std::span<std::byte> data) {
  if (data.empty()) return;
  check_cuda(cudaMemsetAsync(data.data(), 0, data.size(), stream()), "cudaMemsetAsync");
  main_queue_.synchronize();
}

std::unique_ptr<Queue> CudaDevice::make_queue() {
  auto queue = std::make_unique<CudaQueue>(
      poller_, sms_, [this](const CudaQueue* closed) { std::erase(queues_, closed); });
  queues_.push_back(queue.get());
  return queue;
}

void CudaDevice::synchronize() {
  main_queue_.synchronize();
  // `async` times this, and should not pay for asking about other back ends' streams.
  for (CudaQueue* queue : queues_) {
    if (queue->used()) queue->synchronize();
  }
}

void CudaDevice::evict_caches() {
  if (!eviction_) eviction_ = allocate(eviction_bytes_);
  check_cuda(cuda::evict(stream(), eviction_.get(), eviction_bytes_, sms_), "the eviction kernel");
  main_queue_.synchronize();
}

}  // namespace moebench
