#include "base/cuda/memory.hpp"

#include <algorithm>
#include <cstring>
#include <exception>

#include "base/error.hpp"
#include "base/units.hpp"

namespace moebench {
namespace {

const char* remedy_for(cudaError_t code) {
  switch (code) {
    case cudaErrorMemoryAllocation:
      return "; use a smaller size, or fewer routes at a time";
    case cudaErrorInsufficientDriver:
    case cudaErrorCallRequiresNewerDriver:
    case cudaErrorUnsupportedPtxVersion:
      return "; update the driver, or build with an older CUDA";
    case cudaErrorNoKernelImageForDevice:
      return "; build with this GPU in CMAKE_CUDA_ARCHITECTURES";
    default:
      return "";
  }
}

Buffer own(void* memory, cudaError_t (*release)(void*)) {
  return {static_cast<std::byte*>(memory), [release](std::byte* data) {
            if (std::uncaught_exceptions() == 0) release(data);
          }};
}

}  // namespace

void check_cuda(cudaError_t code, const char* call) {
  if (code == cudaSuccess) return;
  throw RunError("{} failed: {} ({}){}", call, cudaGetErrorString(code), cudaGetErrorName(code),
                 remedy_for(code));
}

bool is_ready(cudaError_t code, const char* call) {
  if (code == cudaErrorNotReady) {
    // Otherwise a library that asks for the last error could be given this one.
    cudaGetLastError();
    return false;
  }
  check_cuda(code, call);
  return true;
}

Buffer allocate_gpu(std::size_t bytes) {
  void* memory = nullptr;
  check_cuda(cudaMalloc(&memory, std::max<std::size_t>(bytes, 1)),
             ("cudaMalloc of " + format_bytes(bytes)).c_str());
  return own(memory, cudaFree);
}

Buffer allocate_pinned(std::size_t bytes) {
  void* memory = nullptr;
  check_cuda(cudaHostAlloc(&memory, std::max<std::size_t>(bytes, 1), cudaHostAllocMapped),
             ("cudaHostAlloc of " + format_bytes(bytes)).c_str());
  std::memset(memory, 0, bytes);
  return own(memory, cudaFreeHost);
}

}  // namespace moebench
