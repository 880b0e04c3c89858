#include "kernels/cuda/moe_job.cuh"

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
    rounds.report(channel, round + 1);
  }
}

/// Reads each carried token's outputs and partial sums where they lie, and writes its sum.
template <class Codec, bool Whole>
__device__ __forceinline__ void pull(const MoeJob& job, Channel& channel) {
  const std::size_t row_bytes = job.format.value_bytes;
  const Rounds rounds(static_cast<std::uint32_t>(job.carried()) * job.pieces);
  for (std::uint32_t round = 0; round < rounds.count(); ++round) {
    const std::uint32_t number = rounds.item(round) / job.pieces;
    const CarriedToken token = job.token(number);
    PieceSum<Codec, Whole> sum(job.format, rounds.item(round) % job.pieces);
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
      sum.add_each(term, weight);
    }
    sum.write(token.list.sums + token.index * row_bytes);
  }
}

template <class Codec, bool Whole>
__global__ void __launch_bounds__(block_threads, 1)
    combine_kernel(const __grid_constant__ MoeJob job) {
  Channel channel(job.team, next_epoch(job.team), warp() % channels);
  if (warp() >= channels) return pull<Codec, Whole>(job, channel);
  if (job.sizes.merged) sum_for_peers<Codec, Whole>(job, channel);
  channel.signal(Channel::finished);
}

}  // namespace

cudaError_t moe_combine(cudaStream_t stream, const Moe& moe, int blocks) {
  const MoeJob job(moe);
  if (!job.fits()) return cudaErrorInvalidValue;
  bool whole = whole_vectors(job.format.value_bytes, moe.own.sums, moe.relayed.sums);
  for (const Holder& holder : moe.holders) whole = whole && whole_vectors(holder.outputs);
  return with_sum_codec(moe.sizes.shape.value_dtype(), [&]<class Codec>(Codec) {
    return launch(whole ? combine_kernel<Codec, true> : combine_kernel<Codec, false>, stream,
                  job.grid(blocks), block_threads, job);
  });
}

}  // namespace moebench::cuda
