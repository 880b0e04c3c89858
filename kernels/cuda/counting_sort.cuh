#pragma once

#include "kernels/cuda/vectors.cuh"

// A stable counting sort of selections by expert, within one block.

namespace moebench::cuda {

inline constexpr int most_sorting_warps = 32;
/// Experts that are sorted at a time.
inline constexpr std::uint32_t tile_width = 256;

inline int sorting_threads(std::size_t selections) {
  return warp_size * static_cast<int>(std::clamp<std::size_t>(ceil_div(selections, 2 * warp_size),
                                                              2, most_sorting_warps));
}

struct ExpertRange {
  std::uint32_t first;
  std::uint32_t count;

  __device__ bool contains(std::int32_t id) const {
    return static_cast<std::uint32_t>(id) - first < count;
  }
};

/// Whether an id is neither an expert nor -1.
__device__ inline bool is_unknown(std::int32_t id, std::size_t experts) {
  return static_cast<std::uint32_t>(id) + 1 > experts;
}

/// The consecutive selections that are this warp's share.
class WarpIds {
 public:
  __device__ WarpIds(const std::int32_t* ids, std::uint32_t selections) : ids_(ids) {
    const std::uint32_t share = (selections + blockDim.x - 1) / blockDim.x * warp_size;
    begin_ = warp() * share;
    end_ = begin_ + share < selections ? begin_ + share : selections;
  }

  __device__ bool contains(std::uint32_t selection) const { return selection < end_; }

  /// All lanes call `use(selection, id)`, for 32 selections at a time and in order. Past the end of
  /// the share the id is -1.
  template <class Use>
  __device__ __forceinline__ void for_each(Use use) const {
    constexpr int batch = 4;
    for (std::uint32_t first = begin_; first < end_; first += batch * warp_size) {
      std::int32_t ids[batch];
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        const std::uint32_t selection = first + i * warp_size + lane();
        ids[i] = selection < end_ ? ids_[selection] : -1;
      }
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        if (first + i * warp_size < end_) use(first + i * warp_size + lane(), ids[i]);
      }
    }
  }

 private:
  const std::int32_t* ids_;
  std::uint32_t begin_;
  std::uint32_t end_;
};

/// The selections of up to `tile_width` experts, in shared memory.
struct Tally {
  /// For each warp and expert, the selections before the warp's next one.
  std::uint32_t before[most_sorting_warps][tile_width];
  std::uint32_t totals[tile_width];

  /// All threads call this, and `see(id)` for every id. A total is written by the thread whose
  /// number is its column, modulo the block's size.
  template <class See>
  __device__ __forceinline__ void count(ExpertRange experts, const WarpIds& ids, See see) {
    std::uint32_t* counts = before[warp()];
    __syncthreads();
    for (std::uint32_t column = lane(); column < experts.count; column += warp_size) {
      counts[column] = 0;
    }
    __syncwarp();
    ids.for_each([&](std::uint32_t /*selection*/, std::int32_t id) {
      if (experts.contains(id)) atomicAdd(&counts[id - experts.first], 1U);
      see(id);
    });
    __syncthreads();  // every warp has counted
    for (std::uint32_t column = threadIdx.x; column < experts.count; column += blockDim.x) {
      std::uint32_t total = 0;
      for (std::uint32_t other = 0; other < blockDim.x / warp_size; ++other) {
        const std::uint32_t rows = before[other][column];
        before[other][column] = total;
        total += rows;
      }
      totals[column] = total;
    }
  }

  /// How many selections of the same expert come before this one, if it is among `experts`. All
  /// lanes call this, with the warp's ids in order.
  __device__ __forceinline__ std::uint32_t take(ExpertRange experts, std::int32_t id) {
    std::uint32_t* taken = before[warp()];
    const bool here = experts.contains(id);
    const std::uint32_t column = here ? id - experts.first : tile_width;
    const unsigned alike = __match_any_sync(all_lanes, column);
    const std::uint32_t earlier = __popc(alike & ((1U << lane()) - 1));
    const std::uint32_t number = here ? taken[column] + earlier : 0;
    __syncwarp();
    if (here && earlier == 0) taken[column] += __popc(alike);
    __syncwarp();
    return number;
  }
};

}  // namespace moebench::cuda
