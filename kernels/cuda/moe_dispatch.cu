#include "kernels/cuda/moe_job.cuh"

namespace moebench::cuda {
namespace {

/// Writes each carried token straight to its final rows; when merging, only to the first of them
/// on each other member.
template <bool Fp8, bool Whole>
__device__ __forceinline__ void push(const MoeJob& job, const Channel& channel) {
  const RowFormat& format = job.format;
  const Rounds rounds(static_cast<std::uint32_t>(job.carried()) * job.pieces);
  for (std::uint32_t round = 0; round < rounds.count(); ++round) {
    const std::uint32_t token = rounds.item(round) / job.pieces;
    Piece<Fp8, Whole> piece(format, rounds.item(round) % job.pieces);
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
    if (job.sizes.merged) rounds.report(channel, round + 1);
  }
  channel.signal(Channel::finished);
}

/// Copies each token that has arrived from its first row here to its others.
template <bool Fp8, bool Whole>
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
        Piece<Fp8, Whole> piece(job.format, index);
        piece.read(pointer_of_lane(target, first_lane(held)));
        piece.write_to_each(lane() == first_lane(held) ? nullptr : target);
      }
    });
  }
}

template <bool Fp8, bool Whole>
__global__ void __launch_bounds__(block_threads, 1)
    dispatch_kernel(const __grid_constant__ MoeJob job) {
  Channel channel(job.team, next_epoch(job.team), warp() % channels);
  if (warp() < channels) return push<Fp8, Whole>(job, channel);
  if (job.sizes.merged) expand<Fp8, Whole>(job, channel);
  channel.await(Channel::finished);
}

}  // namespace

cudaError_t moe_dispatch(cudaStream_t stream, const Moe& moe, int blocks) {
  const MoeJob job(moe);
  if (!job.fits()) return cudaErrorInvalidValue;
  bool whole = job.format.whole() && whole_vectors(moe.own.rows, moe.relayed.rows);
  for (const Holder& holder : moe.holders) whole = whole && whole_vectors(holder.rows);
  const auto kernel = moe.sizes.shape.dtype == Dtype::fp8
                          ? (whole ? dispatch_kernel<true, true> : dispatch_kernel<true, false>)
                          : (whole ? dispatch_kernel<false, true> : dispatch_kernel<false, false>);
  return launch(kernel, stream, job.grid(blocks), block_threads, job);
}

}  // namespace moebench::cuda
