#pragma once

#include <algorithm>

#include "base/blocks.hpp"
#include "kernels/cuda/team.hpp"
#include "moebench/types.hpp"

namespace moebench::cuda {

// A team's call begins and ends with a barrier. So it may touch any member's operands, and when it
// ends this rank's outputs are complete and its inputs are free.

/// A few values that travel in a kernel's parameters.
template <class T>
struct PerPeer {
  std::array<T, most_peers> items{};
  int count = 0;

  void push_back(const T& item) { items.at(count++) = item; }
};

/// Reduces the sources in their order, and writes the result to every destination, which may also
/// be a source. 16-bit floats accumulate in FP32 and integers wrap. There is no reduction of FP8,
/// and no average of integers. With one source, a sum of uint8 is a copy to many.
struct Reduction {
  PerPeer<const std::byte*> sources;
  PerPeer<std::byte*> destinations;
  std::size_t bytes = 0;
  Dtype dtype = Dtype::fp32;
  Redop op = Redop::sum;
  /// What `avg` divides the sum by.
  int divisor = 1;

  /// The part that falls to `rank`, when all `ranks` share the work in whole 512-byte lines.
  Reduction share(int rank, int ranks) const {
    constexpr std::size_t line = 512;
    const Blocks lines(ceil_div(bytes, line), ranks);
    const std::size_t first = std::min(bytes, lines.first(rank) * line);
    Reduction part = *this;
    part.bytes = std::min(bytes - first, lines.size(rank) * line);
    for (int i = 0; i < sources.count; ++i) part.sources.items[i] += first;
    for (int i = 0; i < destinations.count; ++i) part.destinations.items[i] += first;
    return part;
  }
};

/// On this device alone.
cudaError_t reduce(cudaStream_t stream, const Reduction& reduction, int blocks);
cudaError_t team_reduce(cudaStream_t stream, const Team& team, const Reduction& reduction,
                        int blocks);

enum class Shots {
  one,  ///< Each rank reduces everything for itself. Not in place.
  two,  ///< Each rank reduces its share and writes it to all.
};

/// `whole` has each member's input and output, by rank. All members get the same bits.
cudaError_t all_reduce(cudaStream_t stream, const Team& team, const Reduction& whole, Shots shots,
                       int blocks);

/// Where the members of a team leave their inputs for each other in flagged_all_reduce().
struct Inboxes {
  /// What one block reduces. Little, because a single SM sends slowly.
  static constexpr std::size_t block_bytes = 2048;

  /// The largest all-reduce for `ranks` that may use `blocks`. An inbox stays within 8 MiB.
  static std::size_t capacity(int ranks, int blocks) {
    return block_bytes * std::min({blocks, int{most_blocks}, 1024 / ranks});
  }
  /// Flags double every member's input, and successive calls use different halves.
  static std::size_t bytes_each(int ranks, int blocks) {
    return 4 * capacity(ranks, blocks) * ranks;
  }

  /// Each member's, aligned to 16 bytes and zeroed before the team's first call.
  std::array<std::byte*, most_peers> of{};
};

/// An all-reduce with no barrier: each member sends its input to all, with a flag in every 8 bytes.
/// So `own` has only this rank's input and output, which peers need not reach. It is at most the
/// inboxes' capacity. All members get the same bits as from all_reduce().
cudaError_t flagged_all_reduce(cudaStream_t stream, const Team& team, const Inboxes& inboxes,
                               const Reduction& own);

inline bool switch_can_reduce(std::size_t bytes, Dtype dtype, Redop op) {
  return bytes % 16 == 0 && op == Redop::sum &&
         (dtype == Dtype::fp32 || dtype == Dtype::bf16 || dtype == Dtype::fp16);
}

/// An all-reduce in the NVLink switches, in an order of their choosing, so that each link carries
/// the data about once each way. The one source and the one destination are multicast addresses,
/// aligned to 16 bytes. All members get the same bits. Code for a GPU before Hopper writes nothing.
cudaError_t switch_all_reduce(cudaStream_t stream, const Team& team, const Reduction& multicast,
                              int blocks);

/// The blocks worth using where the busiest rank moves `bytes`.
inline int blocks_for(std::size_t bytes, int blocks) {
  return static_cast<int>(std::clamp<std::size_t>(ceil_div(bytes, 8192), 1, blocks));
}

struct Copy {
  std::byte* to = nullptr;
  std::byte* from = nullptr;
  std::size_t bytes = 0;
  /// From one slot of a batch to the next.
  std::size_t to_stride = 0;
  std::size_t from_stride = 0;
};

/// Copies that run side by side.
struct Copies {
  PerPeer<Copy> list;
  std::size_t slots = 1;
  /// Exchanges `to` and `from`. In an in-place all-to-all, each of a pair swaps half their block.
  bool swap = false;
};

/// With no barrier; the memory may still be a peer's.
cudaError_t copy(cudaStream_t stream, const Copies& copies, int blocks);
cudaError_t team_copy(cudaStream_t stream, const Team& team, const Copies& copies, int blocks);

/// Two partners take turns, each waiting for the other's message. The one that goes `first` copies
/// the even slots, and the other the odd ones.
cudaError_t ping_pong(cudaStream_t stream, const Team& team, const Copy& message, std::size_t slots,
                      bool first, int blocks);

}  // namespace moebench::cuda
