#pragma once

#include <cstddef>

// The library's vocabulary. It needs neither MPI nor CUDA.
namespace moebench {

/// `fp8` is E4M3FN, and serves for dispatched rows only.
enum class Dtype { int8, uint8, int32, int64, fp8, fp16, bf16, fp32, fp64 };

constexpr std::size_t size_of(Dtype dtype) {
  switch (dtype) {
    case Dtype::int8:
    case Dtype::uint8:
    case Dtype::fp8:
      return 1;
    case Dtype::fp16:
    case Dtype::bf16:
      return 2;
    case Dtype::int32:
    case Dtype::fp32:
      return 4;
    default:
      return 8;
  }
}

constexpr bool is_integer(Dtype dtype) { return dtype <= Dtype::int64; }

/// Integers have no `avg`.
enum class Redop { sum, prod, min, max, avg };

/// `sendrecv` sends to the next rank and receives from the one before.
enum class CollOp {
  allreduce,
  allgather,
  reduce_scatter,
  alltoall,
  alltoallv,
  broadcast,
  reduce,
  gather,
  scatter,
  sendrecv,
  barrier
};

/// How tokens reach their experts: each goes only where it is needed, or all are gathered on every
/// rank and their sums are reduce-scattered.
enum class MoeRoute { alltoall, allgather };

/// Channels that share one FP32 scale in an FP8 row.
inline constexpr std::size_t fp8_block = 128;

/// What dispatch and combine need to know of a layer.
struct MoeShape {
  std::size_t hidden = 0;
  /// Over all ranks, replicas included. Rank 0 has the first block of them, and where they do not
  /// divide evenly the first ranks have one more.
  std::size_t experts = 0;
  std::size_t topk = 0;
  /// Of dispatched rows: bf16, fp16, fp32, int32 or fp8.
  Dtype dtype = Dtype::bf16;

  /// Whether dispatch casts the tokens to a narrower format.
  bool casts() const { return dtype == Dtype::fp8; }
  /// The type of tokens, expert outputs and sums.
  Dtype value_dtype() const { return casts() ? Dtype::bf16 : dtype; }
  std::size_t value_row_bytes() const { return hidden * size_of(value_dtype()); }
  /// An FP8 row is its codes, padded to 4 bytes, and then its scales.
  std::size_t dispatch_row_bytes() const {
    if (dtype != Dtype::fp8) return value_row_bytes();
    return sizeof(float) * ((hidden + 3) / 4 + (hidden + fp8_block - 1) / fp8_block);
  }
};

}  // namespace moebench
