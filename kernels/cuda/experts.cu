#include <algorithm>
#include <cmath>

#include "kernels/cuda/experts.hpp"
#include "kernels/cuda/platform.cuh"

namespace moebench::cuda {
namespace {

// A block takes a row at a time. These kernels wait for no peer, so many blocks share an SM.
constexpr int row_threads = 256;
constexpr std::size_t blocks_on_sm = 8;

template <class Job>
cudaError_t launch_on_rows(void (*kernel)(Job), cudaStream_t stream, std::size_t rows, int blocks,
                           const Job& job) {
  const auto grid = static_cast<int>(std::clamp<std::size_t>(rows, 1, blocks * blocks_on_sm));
  return launch(kernel, stream, grid, row_threads, job);
}

__device__ __forceinline__ float element(const Matrix& matrix, std::size_t row,
                                         std::size_t column) {
  const std::size_t index = row * matrix.columns + column;
  if (matrix.dtype == Dtype::fp32) return reinterpret_cast<const float*>(matrix.data)[index];
  const std::uint16_t bits = reinterpret_cast<const std::uint16_t*>(matrix.data)[index];
  return matrix.dtype == Dtype::bf16 ? from_bf16(bits) : widen_fp16(bits);
}

__device__ __forceinline__ void set_element(const Matrix& matrix, std::size_t row,
                                            std::size_t column, float value) {
  const std::size_t index = row * matrix.columns + column;
  if (matrix.dtype == Dtype::fp32) {
    reinterpret_cast<float*>(matrix.data)[index] = value;
  } else {
    reinterpret_cast<std::uint16_t*>(matrix.data)[index] = static_cast<std::uint16_t>(
        matrix.dtype == Dtype::bf16 ? to_bf16_pair(value, 0) : to_fp16_pair(value, 0));
  }
}

template <class Visit>
__device__ __forceinline__ void for_each_element(const Matrix& matrix, Visit visit) {
  for (std::size_t row = blockIdx.x; row < matrix.rows; row += gridDim.x) {
    for (std::size_t column = threadIdx.x; column < matrix.columns; column += row_threads)
      visit(row, column);
  }
}

__device__ __forceinline__ float sigmoid(float gate) { return 1 / (1 + expf(-gate)); }

struct Elementwise {
  Matrix to;
  Matrix from;
  bool add;
};

__global__ void __launch_bounds__(row_threads) convert_kernel(const Elementwise job) {
  for_each_element(job.to, [&](std::size_t row, std::size_t column) {
    const float value = element(job.from, row, column);
    set_element(job.to, row, column, job.add ? value + element(job.to, row, column) : value);
  });
}

__global__ void __launch_bounds__(row_threads) swiglu_kernel(const Elementwise job) {
  for_each_element(job.to, [&](std::size_t row, std::size_t column) {
    const float gate = element(job.from, row, column);
    const float up = element(job.from, row, job.to.columns + column);
    set_element(job.to, row, column, gate * sigmoid(gate) * up);
  });
}

struct WarpTotals {
  float of[row_threads / 32];
};

__global__ void __launch_bounds__(row_threads) swiglu_gradient_kernel(const SwigluGradient job) {
  WarpTotals& totals = shared_memory<WarpTotals>();
  const std::size_t width = job.incoming.columns;
  for (std::size_t row = blockIdx.x; row < job.incoming.rows; row += gridDim.x) {
    const float weight = job.weights ? job.weights[row * job.topk + job.slot_of(row)] : 1;
    float total = 0;
    for (std::size_t column = threadIdx.x; column < width; column += row_threads) {
      const float gate = element(job.gate_up, row, column);
      const float up = element(job.gate_up, row, width + column);
      const float incoming = element(job.incoming, row, column);
      const float opening = sigmoid(gate);
      const float silu = gate * opening;
      const float slope = silu * (1 - opening) + opening;
      set_element(job.outgoing, row, column, incoming * weight * up * slope);
      set_element(job.outgoing, row, width + column, incoming * weight * silu);
      set_element(job.activations, row, column, silu * up * weight);
      total += incoming * (silu * up);
    }
    if (job.weights == nullptr) continue;
    for (int distance = 16; distance > 0; distance /= 2)
      total += __shfl_xor_sync(~0U, total, distance);
    if (threadIdx.x % 32 == 0) totals.of[threadIdx.x / 32] = total;
    __syncthreads();  // every warp has read the weight, and stored its total
    total = 0;
    for (const float part : totals.of) total += part;
    for (std::size_t slot = threadIdx.x; slot < job.topk; slot += row_threads)
      job.weights[row * job.topk + slot] = slot == job.slot_of(row) ? total : 0;
    __syncthreads();  // the totals can be overwritten
  }
}

struct PeriodicSweep {
  Matrix matrix;
  Periodic periodic;
  unsigned long long* first_wrong;
};

__global__ void __launch_bounds__(row_threads) periodic_kernel(const PeriodicSweep job) {
  for_each_element(job.matrix, [&](std::size_t row, std::size_t column) {
    const Periodic::Entry wanted = job.periodic.at(row, column);
    if (job.first_wrong == nullptr) {
      set_element(job.matrix, row, column, wanted.value);
    } else if (!(fabsf(element(job.matrix, row, column) - wanted.value) <= wanted.error)) {
      const unsigned long long index = row * job.matrix.columns + column;
      atomicMin(job.first_wrong, index);
    }
  });
}

}  // namespace

cudaError_t convert(cudaStream_t stream, const Matrix& to, const Matrix& from, bool add,
                    int blocks) {
  return launch_on_rows(convert_kernel, stream, to.rows, blocks, {to, from, add});
}

cudaError_t swiglu(cudaStream_t stream, const Matrix& activations, const Matrix& gate_up,
                   int blocks) {
  return launch_on_rows(swiglu_kernel, stream, activations.rows, blocks,
                        {activations, gate_up, false});
}

cudaError_t swiglu_gradient(cudaStream_t stream, const SwigluGradient& rows, int blocks) {
  return launch_on_rows(swiglu_gradient_kernel, stream, rows.incoming.rows, blocks, rows);
}

cudaError_t sweep_periodic(cudaStream_t stream, const Matrix& matrix, const Periodic& periodic,
                           unsigned long long* first_wrong, int blocks) {
  return launch_on_rows(periodic_kernel, stream, matrix.rows, blocks,
                        {matrix, periodic, first_wrong});
}

}  // namespace moebench::cuda
