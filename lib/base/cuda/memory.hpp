#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

#include "moebench/memory.hpp"

namespace moebench {

/// Throws RunError, naming `call` and the cause, unless `code` is cudaSuccess.
void check_cuda(cudaError_t code, const char* call);

/// Whether a query found the work done. Any other answer than yes or no throws.
bool is_ready(cudaError_t code, const char* call);

// Freeing waits for the GPU to be idle, which after a failure it may never be. So these buffers
// are left to the process's end while an exception unwinds.

/// Not initialised.
Buffer allocate_gpu(std::size_t bytes);
/// Zeroed host memory that copy engines and kernels reach at the same address.
Buffer allocate_pinned(std::size_t bytes);

}  // namespace moebench
