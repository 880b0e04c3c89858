#pragma once

#include <algorithm>

#include "base/blocks.hpp"
#include "kernels/cuda/team.hpp"
#include "moebench/types.hpp"

namespace moebench::cuda {

// A team's call begins and ends with a barrier. So it may touch any partner's operands, and when it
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

/// One shot reads every byte once for each rank, and saves the wait for remote writes.
/// The break-even size is an estimate, and has not been tuned on a GPU.
inline Shots shots_for(std::size_t bytes, int ranks, bool in_place) {
  return !in_place && bytes * ranks <= std::size_t{1} << 20U ? Shots::one : Shots::two;
}

/// `whole` has each member's input and output, by rank. All members get the same bits.
cudaError_t all_reduce(cudaStream_t stream, const Team& team, const Reduction& whole, Shots shots,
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
