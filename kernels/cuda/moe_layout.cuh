#pragma once

#include "kernels/cuda/moe_job.cuh"

// A block lays out the rows of one holder, and so needs the counts of that holder's experts alone:
// it sends them to every member, and meets only the blocks that did the same there.

namespace moebench::cuda::layout {

struct Tile : Tally {
  /// Each expert's first row, and the end of the last.
  std::uint32_t starts[tile_width + 1];
  /// The first row of the source at hand, for each expert.
  std::uint32_t source_starts[tile_width];
};

/// The selections that this rank carries for one source.
struct Source {
  int rank;
  WarpIds ids;
  const float* weights;
  /// Of its tokens at the source; null if they are 0, 1, 2 and so on.
  const std::int32_t* numbers;
  /// Its first selection among all that are carried here.
  std::size_t offset;
};

__device__ inline Source source_of(const MoeJob& job, int index) {
  if (index == 0) {
    return {job.holders[job.team.rank].rank,
            WarpIds(job.own.ids, static_cast<std::uint32_t>(job.own.count) * job.topk),
            job.own.weights, nullptr, 0};
  }
  const RelayedMessage message = job.messages[index - 1];
  const std::size_t first = std::size_t{message.first} * job.topk;
  return {message.source, WarpIds(job.relayed.ids + first, message.count * job.topk),
          job.relayed.weights + first, job.relayed_numbers + message.first,
          job.own.count * job.topk + first};
}

__device__ inline void refuse(const MoeJob& job, std::uint32_t cause, int member) {
  *reinterpret_cast<volatile std::uint32_t*>(job.refusal) = cause | member << 16U;
}

/// Fills `before` and `totals` for one source, and tells the holder of an unknown expert.
__device__ __forceinline__ void count(const MoeJob& job, Tile& tile, int holder,
                                      ExpertRange experts, const Source& source) {
  tile.count(experts, source.ids, [&](std::int32_t id) {
    if (!is_unknown(id, job.sizes.shape.experts)) return;
    job.carried_at(holder).objections[job.team.rank] =
        static_cast<std::uint32_t>(Failure::unknown_expert);
  });
}

/// The rows that the ranks below `end` have for an expert.
__device__ inline std::uint32_t rows_below(const MoeJob& job, int end, std::uint32_t expert) {
  std::uint32_t rows = 0;
#pragma unroll 8
  for (int source = 0; source < end; ++source) rows += job.counts(job.team.rank, source)[expert];
  return rows;
}

/// Fills `starts`, once the counts of all ranks are here.
__device__ inline void add_up(const MoeJob& job, Tile& tile, int holder, ExpertRange experts,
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
  const bool tells = job.variant.merged && holder != job.team.rank;
  source.ids.for_each([&](std::uint32_t selection, std::int32_t id) {
    const bool here = experts.contains(id);
    const std::uint32_t number = tile.take(experts, id);
    const std::uint32_t next = here ? tile.source_starts[id - experts.first] + number : 0;
    const std::size_t carried = source.offset + selection;
    const std::int32_t row = here && next < target.capacity ? static_cast<std::int32_t>(next) : -1;
    // The holder's other tiles write their own selections.
    if (tells && source.ids.contains(selection) && (here || !job.experts(holder).contains(id))) {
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
__device__ __forceinline__ std::uint32_t lay_out(const MoeJob& job, Tile& tile,
                                                 BlockBarrier& barrier, int holder,
                                                 ExpertRange experts, std::uint32_t first_row) {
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

/// All threads of as many blocks as there are members, or of all blocks if those are fewer.
__device__ __forceinline__ void lay_out_holders(const MoeJob& job, Tile& tile) {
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
      row = lay_out(job, tile, barrier, holder, {left.first, width}, row);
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

/// The layout inside a larger grid, all of whose threads call this. The first blocks do the work,
/// and the others wait for them.
__device__ __forceinline__ void lay_out_for_grid(const MoeJob& job, Tile& tile) {
  const Team& team = job.team;
  LayoutFlags& flags = *job.part<LayoutFlags>(team.rank, job.offsets.flags);
  const std::uint64_t serial = flags.serials[blockIdx.x] + 1;
  __syncthreads();
  // Also for the blocks that this grid lacks, and the next may have.
  const std::uint32_t counted_for = blockIdx.x + threadIdx.x * gridDim.x;
  if (counted_for < most_blocks) flags.serials[counted_for] = serial;

  const auto members = static_cast<std::uint32_t>(team.size);
  const std::uint32_t working = members < gridDim.x ? members : gridDim.x;
  if (blockIdx.x < working) {
    lay_out_holders(job, tile);
    __syncthreads();
    if (threadIdx.x == 0) store_release(&flags.done[blockIdx.x], serial);
  }
  // The working blocks give up first, since they know which member is missing.
  const Timeout longer{2 * team.timeout.nanoseconds, team.timeout.word};
  if (threadIdx.x < working) {
    await_flag(&flags.done[threadIdx.x], serial, longer, Failure::peer_timeout, team.rank);
  }
  __syncthreads();
}

}  // namespace moebench::cuda::layout
