#include "kernels/cuda/moe_layout.cuh"
#include "kernels/cuda/slots.cuh"

namespace moebench::cuda {
namespace {

/// Writes each carried token straight to its final rows; when merging, only to the first of them
/// on each other member.
template <bool Casts, bool Whole>
__device__ __forceinline__ void push(const MoeJob& job, const Channel& channel) {
  const RowFormat& format = job.format;
  const Rounds rounds(static_cast<std::uint32_t>(job.carried()) * job.pieces);
  for (std::uint32_t round = 0; round < rounds.count(); ++round) {
    const std::uint32_t token = rounds.item(round) / job.pieces;
    Piece<Casts, Whole> piece(format, rounds.item(round) % job.pieces);
    if (token < job.own.count) {
      piece.read_token(job.own.rows + token * format.value_bytes);
    } else {
      piece.read(job.relayed.rows + (token - job.own.count) * format.row_bytes);
    }
    for (std::uint32_t first = 0; first < job.topk; first += warp_size) {
      const Selection selection = job.select(token, first + lane());
      piece.write_to_each(selection.leads ? job.holders[selection.holder].rows +
                                                selection.row * format.row_bytes
                                          : nullptr);
    }
    if (job.variant.merged && rounds.reports(round + 1)) channel.signal(round + 1);
  }
  channel.signal(Channel::finished);
}

/// Copies each token that has arrived from its first row here to its others.
template <bool Casts, bool Whole>
__device__ __forceinline__ void expand(const MoeJob& job, Channel& channel) {
  std::byte* rows = job.holders[job.team.rank].rows;
  const Rounds rounds(job.most_carried() * job.pieces);
  for (std::uint32_t round = 0; round < rounds.count(); ++round) {
    channel.await(round + 1);  // this round's pieces have arrived
    for_each_sender(job, rounds.item(round), [&](int sender, std::size_t token, int index) {
      const std::int32_t* inbox = job.inbox_rows(job.team.rank, sender) + token * job.topk;
      for (std::uint32_t first = 0; first < job.topk; first += warp_size) {
        const std::int32_t row = first + lane() < job.topk ? inbox[first + lane()] : -1;
        const unsigned held = __ballot_sync(all_lanes, row >= 0);
        if (__popc(held) < 2) continue;
        std::byte* target = row < 0 ? nullptr : rows + row * job.format.row_bytes;
        Piece<Casts, Whole> piece(job.format, index);
        piece.read(pointer_of_lane(target, first_lane(held)));
        piece.write_to_each(lane() == first_lane(held) ? nullptr : target);
      }
    });
  }
}

constexpr int dispatch_slots = 4;
using DispatchSlots = Slots<dispatch_slots>;

struct BulkDispatchMemory {
  SlotMemory<block_warps, dispatch_slots> slots;
  layout::Tile tile;
};

/// Turns the values in a slot into codes and scales.
[[maybe_unused]] __device__ __forceinline__ void cast_slot(std::byte* slot, RowFormat format,
                                                           int value_bytes,
                                                           const PieceExtent& cast) {
  format.value_bytes = value_bytes;
  format.row_bytes = cast.data_bytes + cast.scale_bytes;
  format.data_bytes = cast.data_bytes;
  Piece<true, true> piece(format, 0);
  piece.read_token(slot);
  __syncwarp();
  piece.write(slot);
  fence_bulk_copies();
  __syncwarp();
}

/// As push(). The slots form a ring, in which loads run ahead and stores trail behind.
template <bool Casts>
__device__ __forceinline__ void push_in_bulk(const MoeJob& job, const Channel& channel,
                                             DispatchSlots& slots) {
  constexpr int ahead = 2;
  const RowFormat& format = job.format;
  const Rounds rounds(static_cast<std::uint32_t>(job.carried()) * job.pieces);
  const auto load = [&](std::uint32_t round) {
    if (round >= rounds.count() || lane() != 0) return;
    const std::uint32_t token = rounds.item(round) / job.pieces;
    const std::uint32_t index = rounds.item(round) % job.pieces;
    if (token < job.own.count) {
      slots.load(round % dispatch_slots, job.own.rows + token * format.value_bytes,
                 extent_of_values(format, index));
    } else {
      slots.load(round % dispatch_slots,
                 job.relayed.rows + (token - job.own.count) * format.row_bytes,
                 extent_as_dispatched<Casts>(format, index));
    }
  };
  const auto signal = [&](std::uint32_t progress) {
    await_stores_written();  // a signal does not wait for bulk stores
    fence_bulk_copies();
    channel.signal(progress);
  };
  for (int round = 0; round < ahead; ++round) load(round);
  for (std::uint32_t round = 0; round < rounds.count(); ++round) {
    await_stores_read<dispatch_slots - ahead - 1>();
    __syncwarp();
    load(round + ahead);
    const std::uint32_t token = rounds.item(round) / job.pieces;
    const std::uint32_t index = rounds.item(round) % job.pieces;
    const PieceExtent piece = extent_as_dispatched<Casts>(format, index);
    const int slot = round % dispatch_slots;
    slots.await(slot);
    if (Casts && token < job.own.count) {
      cast_slot(slots[slot], format, extent_of_values(format, index).data_bytes, piece);
    }
    for (std::uint32_t first = 0; first < job.topk; first += warp_size) {
      const Selection selection = job.select(token, first + lane());
      if (!selection.leads) continue;
      slots.store(slot, job.holders[selection.holder].rows + selection.row * format.row_bytes,
                  piece);
    }
    commit_stores();
    if (job.variant.merged && rounds.reports(round + 1)) signal(round + 1);
  }
  signal(Channel::finished);
}

/// Copies a piece from the first to the others of each lane's `count` rows, of which -1 are none.
[[maybe_unused]] __device__ __forceinline__ void copy_to_others(const MoeJob& job,
                                                                DispatchSlots& slots,
                                                                const std::int32_t* rows,
                                                                std::uint32_t count,
                                                                const PieceExtent& piece) {
  unsigned held = 0;
#pragma unroll 8
  for (std::uint32_t i = 0; i < count; ++i) held |= (rows[i] >= 0 ? 1U : 0U) << i;
  const auto first_of = [&](unsigned some) {
    return job.holders[job.team.rank].rows + rows[first_lane(some)] * job.format.row_bytes;
  };
  for (unsigned left = __ballot_sync(all_lanes, __popc(held) > 1); left != 0;) {
    await_stores_read<0>();
    __syncwarp();
    const int slot = DispatchSlots::deal(left);
    if (slot >= 0) slots.load(slot, first_of(held), piece);
    const unsigned served = __ballot_sync(all_lanes, slot >= 0);
    for (int i = 0; i < __popc(served); ++i) slots.await(i);
    for (unsigned others = held & (held - 1); slot >= 0 && others != 0; others &= others - 1) {
      slots.store(slot, first_of(others), piece);
    }
    commit_stores();
    left &= ~served;
  }
}

/// As expand(), but a lane serves a sender, so that the senders' pieces are in flight together.
template <bool Casts>
__device__ __forceinline__ void expand_in_bulk(const MoeJob& job, Channel& channel,
                                               DispatchSlots& slots) {
  const Rounds rounds(job.most_carried() * job.pieces);
  for (std::uint32_t round = 0; round < rounds.count(); ++round) {
    const std::uint32_t token = rounds.item(round) / job.pieces;
    const PieceExtent piece =
        extent_as_dispatched<Casts>(job.format, rounds.item(round) % job.pieces);
    channel.await(round + 1);
    fence_bulk_copies();
    for (int sender = lane(); sender - lane() < job.team.size; sender += warp_size) {
      const bool sends = job.sends(sender, token);
      const std::int32_t* inbox =
          job.inbox_rows(job.team.rank, sends ? sender : 0) + std::size_t{token} * job.topk;
      for (std::uint32_t first = 0; first < job.topk; first += warp_size) {
        const std::uint32_t count = job.topk - first < warp_size ? job.topk - first : warp_size;
        copy_to_others(job, slots, inbox + first, sends ? count : 0, piece);
      }
    }
  }
  await_stores_written();
}

/// The rows wait in the L2 cache by the time that their places are known.
__device__ __forceinline__ void lay_out_first(const MoeJob& job, layout::Tile& tile) {
  if (!job.variant.fused) return;
  constexpr int cache_line = 128;
  const std::size_t at = first_item() % job.pieces * piece_bytes + lane() * cache_line;
  const std::size_t token = first_item() / job.pieces;
  if (token < job.own.count && lane() < piece_bytes / cache_line && at < job.format.value_bytes) {
    prefetch(job.own.rows + token * job.format.value_bytes + at);
  }
  layout::lay_out_for_grid(job, tile);
}

template <bool Casts, Access How>
__global__ void __launch_bounds__(block_threads, 1)
    dispatch_kernel(const __grid_constant__ MoeJob job) {
  if constexpr (How != Access::bulk) {
    lay_out_first(job, shared_memory<layout::Tile>());
    Channel channel(job.team, next_epoch(job.team), warp() % channels);
    if (warp() < channels) return push<Casts, How == Access::vectors>(job, channel);
    if (job.variant.merged) expand<Casts, How == Access::vectors>(job, channel);
    channel.await(Channel::finished);
  } else if constexpr (compiled_for_bulk_copies) {
    auto& memory = large_shared_memory<BulkDispatchMemory>();
    lay_out_first(job, memory.tile);
    Channel channel(job.team, next_epoch(job.team), warp() % channels);
    DispatchSlots slots(memory.slots, job.team);
    if (warp() < channels) return push_in_bulk<Casts>(job, channel, slots);
    if (job.variant.merged) expand_in_bulk<Casts>(job, channel, slots);
    channel.await(Channel::finished);
  }
}

template <bool Casts>
cudaError_t launch_dispatch(cudaStream_t stream, const MoeJob& job, int grid) {
  bool whole = job.format.whole() && whole_vectors(job.own.rows, job.relayed.rows);
  for (const Holder& holder : job.holders) whole = whole && whole_vectors(holder.rows);
  if (whole && job.variant.bulk_dispatch) {
    return launch_with<BulkDispatchMemory>(dispatch_kernel<Casts, Access::bulk>, stream, grid,
                                           block_threads, job);
  }
  return launch(
      whole ? dispatch_kernel<Casts, Access::vectors> : dispatch_kernel<Casts, Access::unaligned>,
      stream, grid, block_threads, job);
}

}  // namespace

// Combine needs less shared memory.
bool moe_has_bulk_copies() {
  return runs_bulk_copies<BulkDispatchMemory>(dispatch_kernel<false, Access::bulk>);
}

cudaError_t moe_dispatch(cudaStream_t stream, const Moe& moe, int blocks) {
  const MoeJob job(moe);
  if (!job.fits()) return cudaErrorInvalidValue;
  // A fused layout wants a block for each member, however few the tokens.
  const int grid =
      std::max(job.grid(blocks), moe.variant.fused ? std::min(blocks, moe.team.size) : 1);
  return moe.sizes.shape.casts() ? launch_dispatch<true>(stream, job, grid)
                                 : launch_dispatch<false>(stream, job, grid);
}

}  // namespace moebench::cuda
