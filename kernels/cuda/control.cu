#include "kernels/cuda/control.hpp"
#include "kernels/cuda/signals.cuh"

namespace moebench::cuda {
namespace {

__global__ void barrier_kernel(const __grid_constant__ Team team) { BlockBarrier(team).meet(); }

struct Gate {
  const std::uint64_t* flag;
  std::uint64_t value;
  Timeout timeout;
};

__global__ void gate_kernel(const Gate gate) {
  await_flag(gate.flag, gate.value, gate.timeout, Failure::gate_timeout, 0);
}

__global__ void sleep_kernel(const std::uint64_t nanoseconds) {
  const std::uint64_t start = now_nanoseconds();
  while (now_nanoseconds() - start < nanoseconds) relax();
}

struct Arithmetic {
  std::size_t units;
  /// Null, which the compiler cannot know, so it keeps the work.
  float* result;
};

__global__ void compute_kernel(const Arithmetic work) {
  auto value = static_cast<float>(threadIdx.x);
  for (std::size_t unit = 0; unit < work.units; ++unit) {
    for (int i = 0; i < 256; ++i) value = value * 0.999F + 1;
  }
  if (work.result != nullptr) *work.result = value;
}

struct Zeros {
  std::byte* data;
  std::size_t bytes;
};

/// Reading leaves clean lines, which cost the next kernel no write-back.
__global__ void __launch_bounds__(block_threads, 1) evict_kernel(const Zeros zeros) {
  std::uint32_t seen = 0;
  for (std::size_t at = first_item() * line_bytes + lane() * vector_bytes; at < zeros.bytes;
       at += item_stride() * line_bytes) {
    const Vector vector = load<false>(zeros.data + at, bytes_left(at, zeros.bytes, vector_bytes));
    seen |= vector.words[0] | vector.words[1] | vector.words[2] | vector.words[3];
  }
  if (seen != 0) zeros.data[0] = std::byte{0};
}

}  // namespace

cudaError_t barrier(cudaStream_t stream, const Team& team) {
  return launch(barrier_kernel, stream, 1, warp_size, team);
}

cudaError_t gate(cudaStream_t stream, const std::uint64_t* flag, std::uint64_t value,
                 const Timeout& timeout) {
  return launch(gate_kernel, stream, 1, 1, Gate{flag, value, timeout});
}

cudaError_t sleep(cudaStream_t stream, std::uint64_t nanoseconds) {
  return launch(sleep_kernel, stream, 1, 1, nanoseconds);
}

cudaError_t compute(cudaStream_t stream, std::size_t units, int blocks) {
  // A warp for each scheduler, which leaves room on the SM for the kernels it should overlap with.
  return launch(compute_kernel, stream, blocks, 4 * warp_size, Arithmetic{units, nullptr});
}

cudaError_t evict(cudaStream_t stream, std::byte* zeros, std::size_t bytes, int blocks) {
  return launch(evict_kernel, stream, blocks, block_threads, Zeros{zeros, bytes});
}

}  // namespace moebench::cuda
