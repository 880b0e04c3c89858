#include "comm/cuda/graph_memory.hpp"

#include <algorithm>
#include <iterator>

#include "base/cuda/memory.hpp"

namespace moebench {

Buffer GraphMemory::allocate(std::size_t bytes) {
  const auto fitting = spare_.lower_bound(bytes);
  std::shared_ptr<Buffer> memory;
  if (fitting != spare_.end() && fitting->first / 2 < bytes) {
    bytes = fitting->first;
    memory = std::make_shared<Buffer>(std::move(spare_.extract(fitting).mapped()));
  } else {
    // Sizes that rise in small steps would otherwise each leave a spare behind.
    if (fitting != spare_.begin()) bytes = std::max(bytes, 2 * std::prev(fitting)->first);
    memory = std::make_shared<Buffer>(allocate_gpu(bytes));
  }
  return {memory->get(), [self = shared_from_this(), memory, bytes](std::byte* data) {
            if (self->was_captured(data, bytes)) self->spare_.emplace(bytes, std::move(*memory));
            memory->reset();
          }};
}

void GraphMemory::note(const void* buffer, Stream stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check_cuda(cudaStreamIsCapturing(stream, &status), "cudaStreamIsCapturing");
  if (status != cudaStreamCaptureStatusNone)
    captured_.insert(static_cast<const std::byte*>(buffer));
}

void GraphMemory::release(Buffer memory, std::size_t bytes) {
  if (was_captured(memory.get(), bytes)) retired_.emplace(bytes, std::move(memory));
}

bool GraphMemory::was_captured(const std::byte* data, std::size_t bytes) const {
  return captured_.lower_bound(data) != captured_.lower_bound(data + bytes);
}

}  // namespace moebench
