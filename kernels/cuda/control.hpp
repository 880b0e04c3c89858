#pragma once

#include "kernels/cuda/team.hpp"

namespace moebench::cuda {

/// Holds the stream until `*flag`, in mapped host memory, is at least `value`. Loading a kernel
/// can wait for the device to be idle, so whatever is queued behind a gate must have run before.
cudaError_t gate(cudaStream_t stream, const std::uint64_t* flag, std::uint64_t value,
                 const Timeout& timeout);

cudaError_t sleep(cudaStream_t stream, std::uint64_t nanoseconds);

/// Arithmetic on `blocks` SMs, about a microsecond for each unit, that leaves memory alone.
cudaError_t compute(cudaStream_t stream, std::size_t units, int blocks);

/// Reads a zeroed buffer, which should be twice the size of the L2 cache, in place of its content.
cudaError_t evict(cudaStream_t stream, std::byte* zeros, std::size_t bytes, int blocks);

}  // namespace moebench::cuda
