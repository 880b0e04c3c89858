#include "kernels/cuda/moe_layout.cuh"

namespace moebench::cuda {
namespace {

__global__ void __launch_bounds__(most_sorting_warps* warp_size)
    layout_kernel(const __grid_constant__ MoeJob job) {
  layout::lay_out_holders(job, shared_memory<layout::Tile>());
}

}  // namespace

std::size_t moe_workspace_bytes(const MoeSizes& sizes, int members, std::size_t capacity) {
  return Workspace(sizes, members).partial_sums +
         (sizes.may_merge ? capacity * sizes.shape.value_row_bytes() : 0);
}

cudaError_t moe_layout(cudaStream_t stream, const Moe& moe, int blocks) {
  if (moe.variant.fused) return cudaSuccess;
  const MoeJob job(moe);
  if (!job.fits()) return cudaErrorInvalidValue;
  return launch(layout_kernel, stream, std::min(blocks, moe.team.size),
                sorting_threads(job.carried() * job.topk), job);
}

}  // namespace moebench::cuda
