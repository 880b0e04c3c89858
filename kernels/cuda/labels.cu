#include <algorithm>

#include "base/blocks.hpp"
#include "kernels/cuda/labels.hpp"
#include "kernels/cuda/platform.cuh"

namespace moebench::cuda {
namespace {

/// A thread takes a whole label, so small blocks spread a batch over more of the GPU.
constexpr int label_threads = 128;

/// A block counts the rows of this many experts by itself, and those of any others in place.
struct ExpertTally {
  static constexpr std::uint32_t width = 1024;
  std::int32_t counts[width];
};

int label_grid(std::size_t labels, int blocks) {
  return static_cast<int>(std::clamp<std::size_t>(ceil_div(labels, label_threads), 1, blocks));
}

__global__ void __launch_bounds__(label_threads) write_kernel(const Labelling job) {
  const std::size_t first = blockIdx.x * blockDim.x + threadIdx.x;
  const std::size_t stride = std::size_t{gridDim.x} * blockDim.x;
  for (std::size_t i = first; i < job.own_experts; i += stride) job.expert_counts[i] = 0;
  for (std::size_t token = first; token < job.tokens; token += stride) job.label(token);
}

__global__ void __launch_bounds__(label_threads) read_kernel(const LabelReading job) {
  ExpertTally& tally = shared_memory<ExpertTally>();
  const std::uint32_t width = job.experts < ExpertTally::width ? job.experts : ExpertTally::width;
  for (std::uint32_t i = threadIdx.x; i < width; i += blockDim.x) tally.counts[i] = 0;
  __syncthreads();
  const auto rows = static_cast<std::size_t>(*job.row_count);
  const std::size_t stride = std::size_t{gridDim.x} * blockDim.x;
  for (std::size_t row = blockIdx.x * blockDim.x + threadIdx.x; row < rows; row += stride) {
    job.read(row, [&](std::uint32_t expert, std::int32_t amount) {
      if (amount == 0) return;
      atomicAdd(expert < width ? &tally.counts[expert] : &job.expert_counts[expert], amount);
    });
  }
  __syncthreads();
  for (std::uint32_t i = threadIdx.x; i < width; i += blockDim.x) {
    if (tally.counts[i] != 0) atomicAdd(&job.expert_counts[i], tally.counts[i]);
  }
}

}  // namespace

cudaError_t write_labels(cudaStream_t stream, const Labelling& labelling, int blocks) {
  return launch(write_kernel, stream, label_grid(labelling.tokens, blocks), label_threads,
                labelling);
}

cudaError_t read_labels(cudaStream_t stream, const LabelReading& reading, int blocks) {
  return launch(read_kernel, stream, label_grid(reading.most_rows, blocks), label_threads, reading);
}

}  // namespace moebench::cuda
