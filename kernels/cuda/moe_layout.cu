#include "kernels/cuda/moe_job.cuh"

// A block lays out the rows of one holder, and so needs the counts of that holder's experts alone:
// it sends them to every member, and meets only the blocks that did the same there.

namespace moebench::cuda {
namespace {

constexpr int most_warps = 32;
/// Experts that are laid out at a time.
constexpr std::uint32_t tile_width = 256;

struct Tile {
  /// A warp takes a run of a source's selections. These are the rows for each expert before its
  /// next one, counted from that source's first.
  std::uint32_t before[most_warps][tile_width];
  std::uint32_t totals[tile_width];
  /// Each expert's first row, and the end of the last.
  std::uint32_t starts[tile_width + 1];
  /// The first row of the source at hand, for each expert.
  std::uint32_t source_starts[tile_width];
};

/// The selections that this rank carries for one source.
struct Source {
  int rank;
  const std::int32_t* ids;
  const float* weights;
  /// Of its tokens at the source; null if they are 0, 1, 2 and so on.
  const std::int32_t* numbers;
  /// Its first selection among all that are carried here.
  std::size_t offset;
  /// The warp's run.
  std::uint32_t begin;
  std::uint32_t end;
};

__device__ Source source_of(const MoeJob& job, int index) {
  Source source{job.holders[job.team.rank].rank, job.own.ids, job.own.weights};
  auto tokens = static_cast<std::uint32_t>(job.own.count);
  if (index > 0) {
    const RelayedMessage message = job.messages[index - 1];
    const std::size_t first = std::size_t{message.first} * job.topk;
    source = {message.source, job.relayed.ids + first, job.relayed.weights + first,
              job.relayed_numbers + message.first, job.own.count * job.topk + first};
    tokens = message.count;
  }
  const std::uint32_t selections = tokens * job.topk;
  const std::uint32_t run = (selections + blockDim.x - 1) / blockDim.x * warp_size;
  source.begin = warp() * run;
  source.end = source.begin + run < selections ? source.begin + run : selections;
  return source;
}

/// All lanes call `use(selection, id)`, for 32 selections at a time and in order. Past the end of
/// the run the id is -1.
template <class Use>
__device__ __forceinline__ void for_each_id(const Source& source, Use use) {
  constexpr int batch = 4;
  for (std::uint32_t first = source.begin; first < source.end; first += batch * warp_size) {
    std::int32_t ids[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const std::uint32_t selection = first + i * warp_size + lane();
      ids[i] = selection < source.end ? source.ids[selection] : -1;
    }
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      if (first + i * warp_size < source.end) use(first + i * warp_size + lane(), ids[i]);
    }
  }
}

__device__ void refuse(const MoeJob& job, std::uint32_t cause, int member) {
  *reinterpret_cast<volatile std::uint32_t*>(job.refusal) = cause | member << 16U;
}

/// Fills `before` and `totals` for one source, and tells the holder of an unknown expert.
__device__ __forceinline__ void count(const MoeJob& job, Tile& tile, int holder,
                                      ExpertRange experts, const Source& source) {
  std::uint32_t* counts = tile.before[warp()];
  __syncthreads();
  for (std::uint32_t column = lane(); column < experts.count; column += warp_size) {
    counts[column] = 0;
  }
  __syncwarp();
  for_each_id(source, [&](std::uint32_t /*selection*/, std::int32_t id) {
    if (experts.contains(id)) atomicAdd(&counts[id - experts.first], 1U);
    if (static_cast<std::uint32_t>(id) + 1 > job.sizes.shape.experts) {
      job.carried_at(holder).objections[job.team.rank] =
          static_cast<std::uint32_t>(Failure::unknown_expert);
    }
  });
  __syncthreads();  // every warp has counted
  for (std::uint32_t column = threadIdx.x; column < experts.count; column += blockDim.x) {
    std::uint32_t total = 0;
    for (std::uint32_t other = 0; other < blockDim.x / warp_size; ++other) {
      const std::uint32_t rows = tile.before[other][column];
      tile.before[other][column] = total;
      total += rows;
    }
    tile.totals[column] = total;
  }
}

/// The rows that the ranks below `end` have for an expert.
__device__ std::uint32_t rows_below(const MoeJob& job, int end, std::uint32_t expert) {
  std::uint32_t rows = 0;
#pragma unroll 8
  for (int source = 0; source < end; ++source) rows += job.counts(job.team.rank, source)[expert];
  return rows;
}

/// Fills `starts`, once the counts of all ranks are here.
__device__ void add_up(const MoeJob& job, Tile& tile, int holder, ExpertRange experts,
                       std::uint32_t first_row) {
  for (std::uint32_t column = threadIdx.x; column < experts.count; column += blockDim.x) {
    tile.totals[column] = rows_below(job, job.sizes.ranks, experts.first + column);
  }
  __syncthreads();
  for (std::uint32_t column = threadIdx.x; column <= experts.count; column += blockDim.x) {
    std::uint32_t start = first_row;
    for (std::uint32_t other = 0; other < column; ++other) start += tile.totals[other];
    tile.starts[column] = start;
    if (holder != job.team.rank || column == experts.count) continue;
    // The counts leave out rows that do not fit, so that a caller can trust them at once.
    const std::uint32_t capacity = job.holders[holder].capacity;
    const std::uint32_t room = start < capacity ? capacity - start : 0;
    job.expert_counts[experts.first + column - job.experts(holder).first] =
        static_cast<std::int32_t>(tile.totals[column] < room ? tile.totals[column] : room);
  }
  __syncthreads();
}

/// Gives a row to each of a source's selections of `experts`, and tells the holder.
__device__ __forceinline__ void place(const MoeJob& job, Tile& tile, int holder,
                                      ExpertRange experts, const Source& source) {
  for (std::uint32_t column = threadIdx.x; column < experts.count; column += blockDim.x) {
    tile.source_starts[column] =
        tile.starts[column] + rows_below(job, source.rank, experts.first + column);
  }
  __syncthreads();
  const Holder& target = job.holders[holder];
  const bool tells = job.sizes.merged && holder != job.team.rank;
  std::uint32_t* before = tile.before[warp()];
  for_each_id(source, [&](std::uint32_t selection, std::int32_t id) {
    const bool here = experts.contains(id);
    const std::uint32_t column = here ? id - experts.first : tile_width;
    const unsigned alike = __match_any_sync(all_lanes, column);
    const std::uint32_t earlier = __popc(alike & ((1U << lane()) - 1));
    const std::uint32_t next = here ? tile.source_starts[column] + before[column] + earlier : 0;
    __syncwarp();
    if (here && earlier == 0) before[column] += __popc(alike);
    __syncwarp();

    const std::size_t carried = source.offset + selection;
    const std::int32_t row = here && next < target.capacity ? static_cast<std::int32_t>(next) : -1;
    // The holder's other tiles write their own selections.
    if (tells && selection < source.end && (here || !job.experts(holder).contains(id))) {
      job.inbox_rows(holder, job.team.rank)[carried] = row;
    }
    if (!here) return;
    job.places()[carried] = {holder, row};
    if (row < 0) return;
    if (tells) job.inbox_weights(holder, job.team.rank)[carried] = source.weights[selection];
    const std::uint32_t at_source =
        source.numbers == nullptr
            ? selection
            : source.numbers[selection / job.topk] * job.topk + selection % job.topk;
    reinterpret_cast<int2*>(target.origins)[row] = {source.rank, static_cast<int>(at_source)};
  });
}

/// Returns the row after the last of `experts`.
__device__ __forceinline__ std::uint32_t lay_out(const MoeJob& job, BlockBarrier& barrier,
                                                 int holder, ExpertRange experts,
                                                 std::uint32_t first_row) {
  Tile& tile = shared_memory<Tile>();
  for (int index = 0; index <= job.message_count; ++index) {
    const Source source = source_of(job, index);
    count(job, tile, holder, experts, source);
    for (std::uint32_t column = threadIdx.x; column < experts.count; column += blockDim.x) {
      for (int member = 0; member < job.team.size; ++member) {
        job.counts(member, source.rank)[experts.first + column] = tile.totals[column];
      }
    }
  }
  // This also shows that every member has finished with its rows and with the last combine.
  barrier.meet();  // all counts are here
  add_up(job, tile, holder, experts, first_row);
  // The last source to be counted is still in the tile.
  for (int index = job.message_count; index >= 0; --index) {
    const Source source = source_of(job, index);
    if (index != job.message_count) count(job, tile, holder, experts, source);
    place(job, tile, holder, experts, source);
  }
  return tile.starts[experts.count];
}

__global__ void __launch_bounds__(most_warps* warp_size)
    layout_kernel(const __grid_constant__ MoeJob job) {
  const Team& team = job.team;
  BlockBarrier barrier(team);
  for (auto holder = static_cast<int>(blockIdx.x); holder < team.size; holder += gridDim.x) {
    Carried& carried = job.carried_at(holder);
    if (threadIdx.x == 0) {
      carried.announced[team.rank] = static_cast<std::uint32_t>(job.carried());
      carried.objections[team.rank] = static_cast<std::uint32_t>(
          job.too_many_tokens ? Failure::too_many_tokens : Failure::none);
    }
    ExpertRange left = job.experts(holder);
    std::uint32_t row = 0;
    do {
      const std::uint32_t width = left.count < tile_width ? left.count : tile_width;
      row = lay_out(job, barrier, holder, {left.first, width}, row);
      left = {left.first + width, left.count - width};
    } while (left.count > 0);
    if (threadIdx.x == 0 && row > job.holders[holder].capacity) {
      refuse(job, static_cast<std::uint32_t>(Failure::too_many_rows), holder);
    }
    if (holder != team.rank) continue;
    for (auto member = static_cast<int>(threadIdx.x); member < team.size; member += blockDim.x) {
      carried.current[member] = carried.announced[member];
      if (carried.objections[member] != 0) refuse(job, carried.objections[member], member);
    }
  }
}

}  // namespace

std::size_t moe_workspace_bytes(const MoeSizes& sizes, int members, std::size_t capacity) {
  return Workspace(sizes, members).partial_sums +
         (sizes.merged ? capacity * sizes.shape.value_row_bytes() : 0);
}

cudaError_t moe_layout(cudaStream_t stream, const Moe& moe, int blocks) {
  const MoeJob job(moe);
  if (!job.fits()) return cudaErrorInvalidValue;
  const std::size_t warps =
      std::clamp<std::size_t>(ceil_div(job.carried() * job.topk, 2 * warp_size), 2, most_warps);
  return launch(layout_kernel, stream, std::min(blocks, moe.team.size),
                static_cast<int>(warps) * warp_size, job);
}

}  // namespace moebench::cuda
