#pragma once

#include <cstddef>

// The library's vocabulary. It needs neither MPI nor CUDA.
namespace moebench {

/// `fp8` (E4M3FN) and the last three are the block formats, which serve for dispatched rows only.
enum class Dtype { int8, uint8, int32, int64, fp8, fp16, bf16, fp32, fp64, mxfp8, mxfp4, nvfp4 };

/// In whole bytes. Two FP4 elements share one.
constexpr std::size_t size_of(Dtype dtype) {
  switch (dtype) {
    case Dtype::int8:
    case Dtype::uint8:
    case Dtype::fp8:
    case Dtype::mxfp8:
    case Dtype::mxfp4:
    case Dtype::nvfp4:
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
constexpr bool is_fp4(Dtype dtype) { return dtype == Dtype::mxfp4 || dtype == Dtype::nvfp4; }
constexpr bool is_block_format(Dtype dtype) {
  return dtype == Dtype::fp8 || dtype == Dtype::mxfp8 || is_fp4(dtype);
}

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

/// A value is its code times the scale of its block. Codes round to nearest even and saturate.
/// With amax the largest magnitude in a block of finite values:
///
///   format  code  scale
///   fp8     E4M3  FP32: max(amax, 1e-4) / 448
///   mxfp8   E4M3  E8M0: amax / 448, rounded up to a power of two
///   mxfp4   E2M1  E8M0: amax / 6, rounded up to a power of two
///   nvfp4   E2M1  E4M3: amax / 6 / tensor_scale, rounded like a code; times tensor_scale
struct BlockFormat {
  /// Of two codes in a byte, the first has the low bits.
  std::size_t codes_per_byte;
  /// Channels that share a scale.
  std::size_t block;
  std::size_t scale_bytes;
};

constexpr BlockFormat block_format(Dtype dtype) {
  if (dtype == Dtype::fp8) return {1, fp8_block, sizeof(float)};
  return {is_fp4(dtype) ? 2U : 1U, dtype == Dtype::nvfp4 ? 16U : 32U, 1};
}

/// What dispatch and combine need to know of a layer.
struct MoeShape {
  std::size_t hidden = 0;
  /// Over all ranks, replicas included. Rank 0 has the first block of them, and where they do not
  /// divide evenly the first ranks have one more.
  std::size_t experts = 0;
  std::size_t topk = 0;
  /// Of dispatched rows: bf16, fp16, fp32, int32 or a block format.
  Dtype dtype = Dtype::bf16;
  /// NVFP4's scale for all tokens, from 2^-64 to 2^64. It is static, and so not sent.
  float tensor_scale = 1;

  /// Whether dispatch casts the tokens to a narrower format.
  bool casts() const { return is_block_format(dtype); }
  /// The type of tokens, expert outputs and sums.
  Dtype value_dtype() const { return casts() ? Dtype::bf16 : dtype; }
  std::size_t value_row_bytes() const { return hidden * size_of(value_dtype()); }
  /// Of a dispatched element, without its share of a scale.
  double element_bytes() const { return is_fp4(dtype) ? 0.5 : static_cast<double>(size_of(dtype)); }
  /// A cast row is its codes and then its scales, each padded with zeros to a multiple of 4 bytes.
  std::size_t scales_offset() const {
    return is_fp4(dtype) ? (hidden + 7) / 8 * 4 : (hidden + 3) / 4 * 4;
  }
  std::size_t dispatch_row_bytes() const {
    if (!casts()) return value_row_bytes();
    // Four bytes of scales serve 64 or 128 channels.
    const std::size_t scale_words =
        dtype == Dtype::nvfp4 ? (hidden + 63) / 64 : (hidden + 127) / 128;
    return scales_offset() + 4 * scale_words;
  }
};

}  // namespace moebench
