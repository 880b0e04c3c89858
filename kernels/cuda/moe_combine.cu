#include "kernels/cuda/moe_job.cuh"
#include "kernels/cuda/slots.cuh"

namespace moebench::cuda {
namespace {

/// Sums, for each token of another member that has several rows here, those rows' outputs.
template <class Codec, bool Whole>
__device__ __forceinline__ void sum_for_peers(const MoeJob& job, const Channel& channel) {
  const int self = job.team.rank;
  const Rounds rounds(job.most_carried() * job.pieces);
  for (std::uint32_t round = 0; round < rounds.count(); ++round) {
    for_each_sender(job, rounds.item(round), [&](int sender, std::size_t token, int index) {
      for (std::uint32_t first = 0; first < job.topk; first += warp_size) {
        const std::size_t selection = token * job.topk + first + lane();
        const bool real = first + lane() < job.topk;
        const std::int32_t row = real ? job.inbox_rows(self, sender)[selection] : -1;
        const float weight = real ? job.inbox_weights(self, sender)[selection] : 0;
        const unsigned held = __ballot_sync(all_lanes, row >= 0);
        if (__popc(held) < 2) continue;
        PieceSum<Codec, Whole> sum(job.format, index);
        sum.add_each(row < 0 ? nullptr : job.holders[self].outputs + row * job.format.value_bytes,
                     weight);
        sum.write(job.partial_sum(self, __shfl_sync(all_lanes, row, first_lane(held))));
      }
    });
    if (rounds.reports(round + 1)) channel.signal(round + 1);
  }
}

/// Reads each carried token's outputs and partial sums where they lie, and writes its sum.
/// `add(sum, piece, row, weight)` does as PieceSum::add_each().
template <class Codec, bool Whole, class Add>
__device__ __forceinline__ void pull(const MoeJob& job, Channel& channel, Add add) {
  const std::size_t row_bytes = job.format.value_bytes;
  const Rounds rounds(static_cast<std::uint32_t>(job.carried()) * job.pieces);
  for (std::uint32_t round = 0; round < rounds.count(); ++round) {
    const std::uint32_t number = rounds.item(round) / job.pieces;
    const CarriedToken token = job.token(number);
    const std::uint32_t index = rounds.item(round) % job.pieces;
    PieceSum<Codec, Whole> sum(job.format, index);
    for (std::uint32_t first = 0; first < job.topk; first += warp_size) {
      const Selection selection = job.select(number, first + lane());
      const std::byte* term = nullptr;
      float weight = 1;
      if (selection.leads && selection.alone) {
        term = job.holders[selection.holder].outputs + selection.row * row_bytes;
        weight = token.list.weights[token.index * job.topk + first + lane()];
      } else if (selection.leads) {
        term = job.partial_sum(selection.holder, selection.row);
      }
      channel.await(round + 1);  // the holders' outputs and this round's partial sums are ready
      add(sum, index, term, weight);
    }
    sum.write(token.list.sums + token.index * row_bytes);
  }
}

/// All of a top-8 token's rows cross the link at once.
constexpr int combine_slots = 8;
using BulkCombineMemory = SlotMemory<channels, combine_slots>;

template <class Codec>
__device__ __forceinline__ void add_in_bulk(PieceSum<Codec, true>& sum, Slots<combine_slots>& slots,
                                            const PieceExtent& piece, const std::byte* row,
                                            float weight) {
  for (unsigned left = __ballot_sync(all_lanes, row != nullptr); left != 0;) {
    __syncwarp();
    const int slot = Slots<combine_slots>::deal(left);
    if (slot >= 0) {
      fence_bulk_copies();
      slots.load(slot, row, piece);
    }
    for (int i = 0; i < combine_slots && left != 0; ++i, left &= left - 1) {
      const float its_weight = __shfl_sync(all_lanes, weight, first_lane(left));
      slots.await(i);
      sum.add(slots[i], its_weight);
    }
  }
}

template <class Codec, Access How>
__global__ void __launch_bounds__(block_threads, 1)
    combine_kernel(const __grid_constant__ MoeJob job) {
  constexpr bool whole = How != Access::unaligned;
  if constexpr (How != Access::bulk || compiled_for_bulk_copies) {
    Channel channel(job.team, next_epoch(job.team), warp() % channels);
    if (warp() < channels) {
      if (job.variant.merged) sum_for_peers<Codec, whole>(job, channel);
      channel.signal(Channel::finished);
    } else if constexpr (How == Access::bulk) {
      Slots<combine_slots> slots(large_shared_memory<BulkCombineMemory>(), job.team);
      pull<Codec, whole>(
          job, channel, [&](auto& sum, std::uint32_t index, const std::byte* row, float weight) {
            add_in_bulk(sum, slots, extent_of_values(job.format, index), row, weight);
          });
    } else {
      pull<Codec, whole>(
          job, channel, [](auto& sum, std::uint32_t /*index*/, const std::byte* row, float weight) {
            sum.add_each(row, weight);
          });
    }
  }
}

}  // namespace

cudaError_t moe_combine(cudaStream_t stream, const Moe& moe, int blocks) {
  const MoeJob job(moe);
  if (!job.fits()) return cudaErrorInvalidValue;
  bool whole = whole_vectors(job.format.value_bytes, moe.own.sums, moe.relayed.sums);
  for (const Holder& holder : moe.holders) whole = whole && whole_vectors(holder.outputs);
  return with_sum_codec(moe.sizes.shape.value_dtype(), [&]<class Codec>(Codec) {
    if (whole && moe.variant.bulk_combine) {
      return launch_with<BulkCombineMemory>(combine_kernel<Codec, Access::bulk>, stream,
                                            job.grid(blocks), block_threads, job);
    }
    return launch(
        whole ? combine_kernel<Codec, Access::vectors> : combine_kernel<Codec, Access::unaligned>,
        stream, job.grid(blocks), block_threads, job);
  });
}

}  // namespace moebench::cuda
