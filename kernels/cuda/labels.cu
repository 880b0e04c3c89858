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

template <bool Packs>
__global__ void __launch_bounds__(label_threads) record_kernel(const Picking job) {
  const std::size_t tokens = Packs ? job.padded : job.gathered();
  const std::size_t stride = std::size_t{gridDim.x} * blockDim.x;
  for (std::size_t token = blockIdx.x * blockDim.x + threadIdx.x; token < tokens; token += stride)
    Packs ? job.pack(token) : job.unpack(token);
}

struct PickJob : Picking {
  FailureWord* refusal;
};

/// This rank's part of the sorted rows, and the ranks that lack room.
struct PickShare {
  std::uint32_t first;
  std::uint32_t rows;
  std::uint32_t cramped;
};

/// Every block works out the share for itself, so none waits for another.
__global__ void __launch_bounds__(label_threads) pick_kernel(const PickJob job) {
  PickShare& share = shared_memory<PickShare>();
  if (threadIdx.x == 0) share = {};
  __syncthreads();
  for (auto rank = static_cast<std::int32_t>(threadIdx.x); rank < job.ranks;
       rank += label_threads) {
    const std::int32_t rows = job.rows_of(rank);
    if (rank < job.rank) atomicAdd(&share.first, static_cast<std::uint32_t>(rows));
    if (rank == job.rank) share.rows = rows;
    if (rows > job.room[rank]) atomicAdd(&share.cramped, 1U);
  }
  __syncthreads();
  const bool refused = share.cramped != 0 || job.has_unknown_expert();
  const std::size_t first = blockIdx.x * blockDim.x + threadIdx.x;
  const std::size_t stride = std::size_t{gridDim.x} * blockDim.x;
  if (refused && first == 0) {
    const Failure cause =
        job.has_unknown_expert() ? Failure::unknown_expert : Failure::too_many_rows;
    *reinterpret_cast<volatile std::uint32_t*>(job.refusal) =
        static_cast<std::uint32_t>(cause) | static_cast<std::uint32_t>(job.culprit()) << 16U;
  }
  const std::int32_t* counts = job.counts + job.dealt().first(job.rank);
  for (std::size_t i = first, own = job.dealt().size(job.rank); i < own; i += stride)
    job.expert_counts[i] = refused ? 0 : counts[i];
  for (std::size_t token = first; token < job.gathered(); token += stride)
    job.pick(token, share.first, refused ? 0 : share.rows);
}

}  // namespace

cudaError_t write_labels(cudaStream_t stream, const Labelling& labelling, int blocks) {
  return launch(write_kernel, stream, label_grid(labelling.tokens, blocks), label_threads,
                labelling);
}

cudaError_t read_labels(cudaStream_t stream, const LabelReading& reading, int blocks) {
  return launch(read_kernel, stream, label_grid(reading.most_rows, blocks), label_threads, reading);
}

cudaError_t pack_records(cudaStream_t stream, const Picking& picking, int blocks) {
  return launch(record_kernel<true>, stream, label_grid(picking.padded, blocks), label_threads,
                picking);
}

cudaError_t unpack_records(cudaStream_t stream, const Picking& picking, int blocks) {
  return launch(record_kernel<false>, stream, label_grid(picking.gathered(), blocks), label_threads,
                picking);
}

cudaError_t pick_rows(cudaStream_t stream, const Picking& picking, FailureWord* refusal,
                      int blocks) {
  return launch(pick_kernel, stream, label_grid(picking.gathered(), blocks), label_threads,
                PickJob{picking, refusal});
}

}  // namespace moebench::cuda
