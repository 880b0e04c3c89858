#pragma once

#include "base/shape.hpp"
#include "kernels/cuda/codecs.cuh"

// Rows are cut into pieces, each the work of one warp. All lanes make every call here.

namespace moebench::cuda {

/// Of values; as FP8, a piece has half as many bytes of codes, and eight scales.
inline constexpr int piece_bytes = 2048;
inline constexpr int piece_lines = piece_bytes / line_bytes;

struct RowFormat {
  std::size_t value_bytes;
  /// As dispatched. It is `data_bytes`, followed by any scales.
  std::size_t row_bytes;
  std::size_t data_bytes;
  bool realigned = true;

  __host__ __device__ std::size_t pieces() const { return ceil_div(value_bytes, piece_bytes); }
  bool whole() const { return whole_vectors(value_bytes, row_bytes, data_bytes); }
};

__host__ __device__ inline RowFormat plain_format(std::size_t bytes) {
  return {bytes, bytes, bytes};
}

inline RowFormat dispatch_format(const MoeShape& shape) {
  if (shape.dtype != Dtype::fp8) return plain_format(shape.value_row_bytes());
  return {shape.value_row_bytes(), shape.dispatch_row_bytes(),
          round_up(shape.hidden, sizeof(float))};
}

/// A piece of a dispatched row, in registers. The scales leave most FP8 rows aligned to only 4
/// bytes, and so not `Whole`, unless the hidden size is a multiple of 512.
template <bool Fp8, bool Whole>
class Piece {
 public:
  __device__ Piece(const RowFormat& format, std::size_t index)
      : format_(format),
        index_(index),
        at_(index * lines * line_bytes),
        bytes_(bytes_left(at_, format.data_bytes, lines * line_bytes)) {}

  __device__ __forceinline__ void read(const std::byte* row) {
    load_all(vectors_, row + at_, bytes_,
             [](int i) { return i * line_bytes + lane() * vector_bytes; });
    if (has_scale()) scale_ = *reinterpret_cast<const float*>(row + scale_at());
  }

  /// From a row of values, which is cast if need be.
  __device__ __forceinline__ void read_token(const std::byte* token) {
    if constexpr (Fp8) {
      cast(token);
    } else {
      read(token);
    }
  }

  __device__ __forceinline__ void write(std::byte* row) const {
    if (!Whole && format_.realigned && (Fp8 || multiples_of(4, row, bytes_))) {
      store_realigned(row + at_, bytes_, vectors_);
    } else {
#pragma unroll
      for (int i = 0; i < lines; ++i) {
        const int offset = i * line_bytes + lane() * vector_bytes;
        store<Whole>(row + at_ + offset, bytes_ - offset, vectors_[i]);
      }
    }
    if (has_scale()) *reinterpret_cast<float*>(row + scale_at()) = scale_;
  }

  /// To the row that each lane names, unless that is null.
  __device__ __forceinline__ void write_to_each(std::byte* row) const {
    for (unsigned left = __ballot_sync(all_lanes, row != nullptr); left != 0; left &= left - 1) {
      write(pointer_of_lane(row, first_lane(left)));
    }
  }

 private:
  static constexpr int lines = Fp8 ? piece_lines / 2 : piece_lines;
  /// The lanes that share a scale, and the scales of a line of codes.
  static constexpr int block_lanes = fp8_block / vector_bytes;
  static constexpr int line_scales = warp_size / block_lanes;

  /// The first lanes hold a scale each, so that the scales leave in one packet.
  __device__ std::size_t scale_at() const {
    return format_.data_bytes + (index_ * lines * line_scales + lane()) * sizeof(float);
  }
  __device__ bool has_scale() const {
    return Fp8 && lane() < lines * line_scales && scale_at() < format_.row_bytes;
  }

  /// Vector `i` comes from `offset_of(i)`. The width of the loads is chosen once, since a branch
  /// between them would keep them from overlapping.
  template <int Count, class Offset>
  static __device__ __forceinline__ void load_all(Vector (&vectors)[Count], const std::byte* start,
                                                  int bytes, Offset offset_of) {
    const auto by = [&](auto load_one) {
#pragma unroll
      for (int i = 0; i < Count; ++i)
        vectors[i] = load_one(start + offset_of(i), bytes - offset_of(i));
    };
    if (Whole || whole_vectors(start, bytes)) {
      by([](const std::byte* at, int valid) { return load<true>(at, valid); });
    } else if (multiples_of(4, start, bytes)) {
      by([](const std::byte* at, int valid) { return load_units<std::uint32_t>(at, valid); });
    } else if (Fp8) {
      by([](const std::byte* at, int valid) { return load_units<std::uint16_t>(at, valid); });
    } else {
      by([](const std::byte* at, int valid) { return load<false>(at, valid); });
    }
  }

  __device__ __forceinline__ void cast(const std::byte* token) {
    // A lane takes the two vectors of values that give its vector of codes.
    Vector values[2 * lines];
    load_all(values, token + 2 * at_, bytes_left(2 * at_, format_.value_bytes, piece_bytes),
             [](int i) { return i / 2 * 2 * line_bytes + (2 * lane() + i % 2) * vector_bytes; });
#pragma unroll
    for (int i = 0; i < lines; ++i) {
      const float amax = block_amax({values[2 * i], values[2 * i + 1]});
      const float factor = fp8_max / amax;
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const Bf16Codec::Values wide = Bf16Codec::widen(values[2 * i + k / 2]);
        const int first = k % 2 * 4;
        vectors_[i].words[k] = to_fp8_pair(wide[first] * factor, wide[first + 1] * factor) |
                               to_fp8_pair(wide[first + 2] * factor, wide[first + 3] * factor)
                                   << 16U;
      }
      const float scale =
          __shfl_sync(all_lanes, amax, lane() % line_scales * block_lanes) / fp8_max;
      if (lane() / line_scales == i) scale_ = scale;
    }
  }

  static __device__ __forceinline__ float block_amax(const Vector (&values)[2]) {
    // Magnitudes order as their bits do.
    std::uint32_t most = 0;
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const std::uint32_t bits = values[i / 8].words[i / 2 % 4] >> (i % 2 * 16) & 0x7fffU;
      most = bits > most ? bits : most;
    }
#pragma unroll
    for (int distance = 1; distance < block_lanes; distance *= 2) {
      const std::uint32_t other = __shfl_xor_sync(all_lanes, most, distance);
      most = other > most ? other : most;
    }
    const float amax = from_bf16(static_cast<std::uint16_t>(most));
    return amax > fp8_least_amax ? amax : fp8_least_amax;
  }

  RowFormat format_;
  std::size_t index_;
  std::size_t at_;
  int bytes_;
  Vector vectors_[lines];
  float scale_ = 0;
};

/// A piece of a weighted sum of rows of values.
template <class Codec, bool Whole>
class PieceSum {
 public:
  __device__ PieceSum(const RowFormat& format, std::size_t index)
      : at_(index * piece_bytes + lane() * vector_bytes),
        valid_(bytes_left(index * piece_bytes, format.value_bytes, piece_bytes) -
               lane() * vector_bytes) {}

  /// Adds, in the order of the lanes, the row that each names times its weight. Null is no row.
  __device__ __forceinline__ void add_each(const std::byte* row, float weight) {
    unsigned left = __ballot_sync(all_lanes, row != nullptr);
    while (left != 0) {
      Vector vectors[batch][piece_lines];
      float weights[batch];
#pragma unroll
      for (int term = 0; term < batch; ++term) {
        // A term past the last is zeros times zero.
        const bool real = left != 0;
        const int from = real ? first_lane(left) : 0;
        const std::byte* start = pointer_of_lane(row, from) + (real ? at_ : 0);
        const float its_weight = __shfl_sync(all_lanes, weight, from);
        weights[term] = real ? its_weight : 0;
        left &= left - 1;
#pragma unroll
        for (int i = 0; i < piece_lines; ++i) {
          const int offset = real ? i * line_bytes : 0;
          vectors[term][i] = load<Whole>(start + offset, real ? valid_ - offset : 0);
        }
      }
#pragma unroll
      for (int i = 0; i < batch * piece_lines; ++i) {
        add_line(i % piece_lines, vectors[i / piece_lines][i % piece_lines],
                 weights[i / piece_lines]);
      }
    }
  }

  /// Adds a copy of the piece alone, times `weight`.
  __device__ __forceinline__ void add(const std::byte* piece, float weight) {
#pragma unroll
    for (int i = 0; i < piece_lines; ++i) {
      add_line(i,
               load<Whole>(piece + i * line_bytes + lane() * vector_bytes, valid_ - i * line_bytes),
               weight);
    }
  }

  __device__ __forceinline__ void write(std::byte* row) const {
#pragma unroll
    for (int i = 0; i < piece_lines; ++i) {
      store<Whole>(row + at_ + i * line_bytes, valid_ - i * line_bytes, Codec::narrow(totals_[i]));
    }
  }

 private:
  /// Rows whose loads are in flight together.
  static constexpr int batch = Whole ? 2 : 1;

  __device__ __forceinline__ void add_line(int line, Vector vector, float weight) {
    const auto values = Codec::widen(vector);
#pragma unroll
    for (int k = 0; k < Codec::count; ++k) totals_[line][k] += weight * values[k];
  }

  std::size_t at_;
  int valid_;
  typename Codec::Values totals_[piece_lines] = {};
};

}  // namespace moebench::cuda
