#include "kernels/cuda/collectives.hpp"
#include "kernels/cuda/signals.cuh"

namespace moebench::cuda {
namespace {

/// This rank's share.
struct SwitchJob {
  Team team;
  const std::byte* input;
  std::byte* output;
  std::size_t bytes;
};

template <Dtype Type>
__global__ void __launch_bounds__(block_threads, 1)
    switch_kernel(const __grid_constant__ SwitchJob job) {
  // A load goes through the switch to every GPU and back, so several are kept in flight.
  constexpr int batch = 4;
  const std::size_t stride = item_stride() * line_bytes;
  BlockBarrier barrier(job.team);
  barrier.meet();  // every input is ready
  for (std::size_t at = first_item() * line_bytes + lane() * vector_bytes; at < job.bytes;
       at += batch * stride) {
    uint4 sums[batch]{};
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      if (at + i * stride < job.bytes) sums[i] = multimem_sum<Type>(job.input + at + i * stride);
    }
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      if (at + i * stride < job.bytes) multimem_store(job.output + at + i * stride, sums[i]);
    }
  }
  barrier.meet();  // every share has landed
}

}  // namespace

cudaError_t switch_all_reduce(cudaStream_t stream, const Team& team, const Reduction& multicast,
                              int blocks) {
  if (!switch_can_reduce(multicast.bytes, multicast.dtype, multicast.op) ||
      !whole_vectors(multicast.sources.items[0], multicast.destinations.items[0])) {
    return cudaErrorInvalidValue;
  }
  const Reduction share = multicast.share(team.rank, team.size);
  const auto kernel = share.dtype == Dtype::fp32   ? switch_kernel<Dtype::fp32>
                      : share.dtype == Dtype::bf16 ? switch_kernel<Dtype::bf16>
                                                   : switch_kernel<Dtype::fp16>;
  return launch(kernel, stream, team_grid(blocks_for(multicast.bytes / team.size, blocks)),
                block_threads,
                SwitchJob{team, share.sources.items[0], share.destinations.items[0], share.bytes});
}

}  // namespace moebench::cuda
