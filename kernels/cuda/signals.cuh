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

/// Bounds one wait of one thread.
class Deadline {
 public:
  /// Call it after each poll that failed. Once it is true, the failure has been reported.
  __device__ bool passed(const Timeout& timeout, Failure failure, int peer) {
    // The failure word is across PCIe, so a short wait should never read it.
    constexpr unsigned polls_per_look = 256;
    relax();
    if (++polls_ % polls_per_look != 0) return false;
    const std::uint64_t now = now_nanoseconds();
    if (start_ == 0 || now < start_) start_ = now;
    if (now - start_ > timeout.nanoseconds) report(timeout, failure, peer);
    return failure_bits(timeout) != 0;
  }

 private:
  std::uint64_t start_ = 0;
  unsigned polls_ = 0;
};

/// Returns the flag once it is at least `value`. If the wait fails, the largest value.
__device__ inline std::uint64_t await_flag(const std::uint64_t* flag, std::uint64_t value,
                                           const Timeout& timeout, Failure failure, int peer) {
  for (Deadline deadline;;) {
    const std::uint64_t found = load_acquire(flag);
    if (found >= value) return found;
    if (deadline.passed(timeout, failure, peer)) return ~std::uint64_t{0};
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

/// One warp's line to the same channel of the same block on every peer; a lane serves every
/// 32nd member. What the warp wrote before a signal is visible to the whole warp that awaits it.
class Channel {
 public:
  static constexpr std::uint32_t finished = ~0U;

  __device__ Channel(const Team& team, std::uint64_t epoch, int index)
      : team_(team), base_(epoch << 32U), index_(index) {}

  __device__ void signal(std::uint32_t progress) const {
    __syncwarp();
#pragma unroll 1
    for (int peer = lane(); peer < team_.size; peer += warp_size) {
      if (peer != team_.rank) store_release(flag(peer, team_.rank), base_ | progress);
    }
  }

  __device__ void await(std::uint32_t progress) {
    if (seen_ < (base_ | progress)) {
      seen_ = ~std::uint64_t{0};
#pragma unroll 1
      for (int peer = lane(); peer < team_.size; peer += warp_size) {
        if (peer == team_.rank) continue;
        const std::uint64_t found = await_flag(flag(team_.rank, peer), base_ | progress,
                                               team_.timeout, Failure::peer_timeout, peer);
        if (found < seen_) seen_ = found;
      }
    }
    __syncwarp();
  }

 private:
  __device__ std::uint64_t* flag(int owner, int writer) const {
    return &team_.signals[owner]->flags[blockIdx.x][index_][writer];
  }

  const Team& team_;
  std::uint64_t base_;
  /// The least that this lane's peers have signalled.
  std::uint64_t seen_ = 0;
  int index_;
};

/// Barriers between this block and the same block of every peer. All of its threads call these.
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
