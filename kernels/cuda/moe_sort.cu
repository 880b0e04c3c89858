#include "kernels/cuda/counting_sort.cuh"
#include "kernels/cuda/rows.hpp"

namespace moebench::cuda {
namespace {

struct SortJob : SelectionSort {
  Blocks owners;
  /// Experts that a block takes at a time.
  std::uint32_t width;
};

struct SortTile : Tally {
  /// Each expert's first place, and how far its list entries lie beyond their places.
  std::uint32_t starts[tile_width];
  std::uint32_t gaps[tile_width];
  /// The selections of earlier experts.
  std::uint32_t below;
  std::uint32_t unknown;
};

/// Every block reads all ids and places those of its own experts, so none waits for another.
__global__ void __launch_bounds__(most_sorting_warps* warp_size) sort_kernel(const SortJob job) {
  SortTile& tile = shared_memory<SortTile>();
  const WarpIds ids(job.ids, static_cast<std::uint32_t>(job.selections));
  const auto all = static_cast<std::uint32_t>(job.experts);
  for (std::uint32_t first = blockIdx.x * job.width; first < all; first += gridDim.x * job.width) {
    const ExpertRange experts{first, all - first < job.width ? all - first : job.width};
    if (threadIdx.x == 0) tile.below = tile.unknown = 0;
    std::uint32_t below = 0;
    tile.count(experts, ids, [&](std::int32_t id) {
      below += __popc(__ballot_sync(all_lanes, static_cast<std::uint32_t>(id) < first));
      if (is_unknown(id, all)) atomicAdd(&tile.unknown, 1U);
    });
    if (lane() == 0) atomicAdd(&tile.below, below);
    __syncthreads();  // the totals are complete
    if (first == 0 && threadIdx.x == 0) job.counts[all] = tile.unknown != 0 ? 1 : 0;
    for (std::uint32_t column = threadIdx.x; column < experts.count; column += blockDim.x) {
      std::uint32_t start = tile.below;
      for (std::uint32_t other = 0; other < column; ++other) start += tile.totals[other];
      tile.starts[column] = start;
      tile.gaps[column] = static_cast<std::uint32_t>(job.owners.owner(first + column)) + 1;
      job.counts[first + column] = static_cast<std::int32_t>(tile.totals[column]);
    }
    __syncthreads();
    ids.for_each([&](std::uint32_t selection, std::int32_t id) {
      const std::uint32_t number = tile.take(experts, id);
      if (experts.contains(id)) {
        const std::uint32_t place = tile.starts[id - first] + number;
        job.places[selection] = static_cast<std::int32_t>(place);
        job.lists[place + tile.gaps[id - first]] = static_cast<std::int32_t>(selection);
      } else if (first == 0 && ids.contains(selection) && !ExpertRange{0, all}.contains(id)) {
        job.places[selection] = -1;
      }
    });
  }
}

__global__ void __launch_bounds__(block_threads) order_kernel(const RowOrdering job) {
  const std::size_t stride = std::size_t{gridDim.x} * blockDim.x;
  for (std::size_t row = blockIdx.x * blockDim.x + threadIdx.x; row < job.rows; row += stride) {
    // The last run that starts at this row or before it.
    std::uint32_t run = 0;
    for (auto end = static_cast<std::uint32_t>(job.run_count); end - run > 1;) {
      const std::uint32_t middle = (run + end) / 2;
      if (static_cast<std::size_t>(job.runs[middle].ordered) <= row) {
        run = middle;
      } else {
        end = middle;
      }
    }
    const auto source = static_cast<int>(run % job.ranks);
    const std::size_t place = row - job.runs[run].ordered + job.runs[run].received;
    job.order[row] = static_cast<std::int32_t>(place);
    reinterpret_cast<int2*>(job.origins)[row] = {source, job.lists[place + source + 1]};
  }
}

}  // namespace

cudaError_t sort_selections(cudaStream_t stream, const SelectionSort& sort, int blocks) {
  // A narrower tile would leave lanes idle, and spare no block any reading.
  const std::size_t width =
      std::clamp<std::size_t>(ceil_div(sort.experts, blocks), warp_size, tile_width);
  return launch(sort_kernel, stream,
                std::min(blocks, static_cast<int>(ceil_div(sort.experts, width))),
                sorting_threads(sort.selections),
                SortJob{sort, Blocks(sort.experts, sort.ranks), static_cast<std::uint32_t>(width)});
}

cudaError_t order_rows(cudaStream_t stream, const RowOrdering& ordering, int blocks) {
  if (ordering.rows == 0) return cudaSuccess;
  return launch(order_kernel, stream,
                std::min(blocks, static_cast<int>(ceil_div(ordering.rows, block_threads))),
                block_threads, ordering);
}

}  // namespace moebench::cuda
