#pragma once

#include "kernels/cuda/bulk_copy.cuh"
#include "kernels/cuda/pieces.cuh"
#include "kernels/cuda/signals.cuh"

// Registers hold 4 KiB in flight for each warp, too little for a few SMs to fill a link. Bulk
// copies keep pieces in flight in slots of shared memory instead.

namespace moebench::cuda {

/// Where a piece lies in a row: its values or codes, and any scales. In a slot those are adjacent.
struct PieceExtent {
  std::size_t data_at;
  int data_bytes;
  std::size_t scales_at = 0;
  int scale_bytes = 0;
};

__device__ inline PieceExtent extent_of_values(const RowFormat& format, std::size_t index) {
  return {index * piece_bytes, bytes_left(index * piece_bytes, format.value_bytes, piece_bytes)};
}

template <bool Casts>
__device__ inline PieceExtent extent_as_dispatched(const RowFormat& format, std::size_t index) {
  if (!Casts) return extent_of_values(format, index);
  const int codes = format.piece_code_bytes();
  const int scale_bytes = format.piece_scale_bytes();
  const std::size_t scales_at = format.data_bytes + index * scale_bytes;
  return {index * codes, bytes_left(index * codes, format.data_bytes, codes), scales_at,
          bytes_left(scales_at, format.row_bytes, scale_bytes)};
}

template <int Warps, int Count>
struct SlotMemory {
  alignas(vector_bytes) std::byte slots[Warps][Count][piece_bytes];
  std::uint64_t barriers[Warps][Count];
};

/// One warp's slots. A single lane loads or stores, and all lanes make the other calls.
template <int Count>
class Slots {
 public:
  template <int Warps>
  __device__ Slots(SlotMemory<Warps, Count>& memory, const Team& team)
      : slots_(memory.slots[warp() % Warps]),
        barriers_(memory.barriers[warp() % Warps]),
        team_(team) {
    if (lane() < Count) init_barrier(&barriers_[lane()]);
    fence_bulk_copies();
    __syncwarp();
  }

  __device__ std::byte* operator[](int slot) const { return slots_[slot]; }

  /// A slot each for the first of `lanes`, as far as they last, and -1 for the other lanes.
  static __device__ int deal(unsigned lanes) {
    const int slot = __popc(lanes & ((1U << lane()) - 1));
    return (lanes >> lane() & 1U) != 0 && slot < Count ? slot : -1;
  }

  __device__ void load(int slot, const std::byte* row, const PieceExtent& piece) const {
    expect_bytes(&barriers_[slot], piece.data_bytes + piece.scale_bytes);
    bulk_load(slots_[slot], row + piece.data_at, piece.data_bytes, &barriers_[slot]);
    if (piece.scale_bytes == 0) return;
    bulk_load(slots_[slot] + piece.data_bytes, row + piece.scales_at, piece.scale_bytes,
              &barriers_[slot]);
  }

  /// Once for each load.
  __device__ void await(int slot) {
    for (Deadline deadline; !phase_has_ended(&barriers_[slot], parities_ >> slot & 1U);) {
      if (deadline.passed(team_.timeout, Failure::peer_timeout, team_.rank)) break;
    }
    parities_ ^= 1U << slot;
  }

  __device__ void store(int slot, std::byte* row, const PieceExtent& piece) const {
    bulk_store(row + piece.data_at, slots_[slot], piece.data_bytes);
    if (piece.scale_bytes == 0) return;
    bulk_store(row + piece.scales_at, slots_[slot] + piece.data_bytes, piece.scale_bytes);
  }

 private:
  std::byte (*slots_)[piece_bytes];
  std::uint64_t* barriers_;
  const Team& team_;
  unsigned parities_ = 0;
};

}  // namespace moebench::cuda
