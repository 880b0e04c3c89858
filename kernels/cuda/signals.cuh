#pragma once

#include "kernels/cuda/team.hpp"
#include "kernels/cuda/vectors.cuh"

// Block b of one member signals only block b of the others, so no kernel needs a barrier over its
// grid. A flag holds an epoch in its high half, and the progress within it in the low half.

namespace moebench::cuda {

__device__ inline volatile std::uint32_t& failure_bits(const Timeout& timeout) {
  return *reinterpret_cast<volatile std::uint32_t*>(timeout.word);
}

__device__ inline void report(const Timeout& timeout, Failure failure, int peer) {
  if (failure_bits(timeout) != 0) return;
  failure_bits(timeout) = static_cast<std::uint32_t>(failure) | peer << 16U;
}

/// Returns the flag once it is at least `value`. If the wait fails, the largest value.
__device__ inline std::uint64_t await_flag(const std::uint64_t* flag, std::uint64_t value,
                                           const Timeout& timeout, Failure failure, int peer) {
  // The failure word is across PCIe, so a short wait should never read it.
  constexpr unsigned polls_per_look = 256;
  std::uint64_t start = 0;
  for (unsigned polls = 1;; ++polls) {
    const std::uint64_t found = load_acquire(flag);
    if (found >= value) return found;
    relax();
    if (polls % polls_per_look != 0) continue;
    const std::uint64_t now = now_nanoseconds();
    if (start == 0 || now < start) start = now;
    if (now - start > timeout.nanoseconds) report(timeout, failure, peer);
    if (failure_bits(timeout) != 0) return ~std::uint64_t{0};
  }
}

/// Opens the block's next epoch. All of its threads call this. A team of one needs no signals.
__device__ inline std::uint64_t next_epoch(const Team& team) {
  if (team.size == 1) return 0;
  std::uint64_t& stored = team.signals[team.rank]->epochs[blockIdx.x];
  const std::uint64_t epoch = stored + 1;
  __syncthreads();
  if (threadIdx.x == 0) stored = epoch;
  return epoch;
}

/// One warp's line to the same channel of the same block on every partner; a lane serves a
/// partner. What the warp wrote before a signal is visible to the whole warp that awaits it.
class Channel {
 public:
  static constexpr std::uint32_t finished = ~0U;

  __device__ Channel(const Team& team, std::uint64_t epoch, int index)
      : team_(team), base_(epoch << 32U), index_(index) {}

  __device__ void signal(std::uint32_t progress) const {
    __syncwarp();
    if (has_partner()) store_release(flag(lane(), team_.rank), base_ | progress);
  }

  __device__ void await(std::uint32_t progress) {
    if (has_partner() && seen_ < (base_ | progress)) {
      seen_ = await_flag(flag(team_.rank, lane()), base_ | progress, team_.timeout,
                         Failure::peer_timeout, lane());
    }
    __syncwarp();
  }

 private:
  __device__ bool has_partner() const {
    return lane() < team_.size && lane() != team_.rank && (team_.partners >> lane() & 1U) != 0;
  }
  __device__ std::uint64_t* flag(int owner, int writer) const {
    return &team_.signals[owner]->flags[blockIdx.x][index_][writer];
  }

  const Team& team_;
  std::uint64_t base_;
  std::uint64_t seen_ = 0;
  int index_;
};

/// Barriers between this block and the same block of every partner. All of its threads call these.
class BlockBarrier {
 public:
  __device__ explicit BlockBarrier(const Team& team) : channel_(team, next_epoch(team), 0) {}

  __device__ void meet() {
    ++meetings_;
    __syncthreads();
    if (warp() == 0) {
      channel_.signal(meetings_);
      channel_.await(meetings_);
    }
    __syncthreads();
  }

 private:
  Channel channel_;
  std::uint32_t meetings_ = 0;
};

/// The grid of a kernel that signals.
inline int team_grid(int blocks) { return std::min(blocks, int{most_blocks}); }

}  // namespace moebench::cuda
