#pragma once

#include "base/shape.hpp"
#include "kernels/cuda/casts.cuh"

// Rows are cut into pieces, each the work of one warp. All lanes make every call here.

namespace moebench::cuda {

/// Of values. Once cast, a piece has a half or a quarter as many bytes of codes, and its scales.
inline constexpr int piece_bytes = 2048;
inline constexpr int piece_lines = piece_bytes / line_bytes;

struct RowFormat {
  std::size_t value_bytes;
  /// As dispatched. It is `data_bytes`, followed by any scales.
  std::size_t row_bytes;
  std::size_t data_bytes;
  bool realigned = true;
  /// Of rows that are cast. It is no template argument, since each would compile all kernels again.
  Dtype dtype = Dtype::fp8;
  float tensor_scale = 1;

  __device__ int piece_code_bytes() const { return piece_bytes / (is_fp4(dtype) ? 4 : 2); }
  __device__ int piece_scale_bytes() const { return dtype == Dtype::nvfp4 ? 64 : 32; }
  __host__ __device__ std::size_t pieces() const { return ceil_div(value_bytes, piece_bytes); }
  bool whole() const { return whole_vectors(value_bytes, row_bytes, data_bytes); }
};

__host__ __device__ inline RowFormat plain_format(std::size_t bytes) {
  return {bytes, bytes, bytes};
}

inline RowFormat dispatch_format(const MoeShape& shape) {
  if (!shape.casts()) return plain_format(shape.value_row_bytes());
  return {.value_bytes = shape.value_row_bytes(),
          .row_bytes = shape.dispatch_row_bytes(),
          .data_bytes = shape.scales_offset(),
          .dtype = shape.dtype,
          .tensor_scale = shape.tensor_scale};
}

/// A piece of a dispatched row, in registers. The scales leave most cast rows aligned to only 4
/// bytes, and so not `Whole`, unless the hidden size is a multiple of 512.
template <bool Casts, bool Whole>
class Piece {
 public:
  __device__ Piece(const RowFormat& format, std::size_t index)
      : format_(format),
        index_(index),
        at_(index * full_bytes()),
        bytes_(bytes_left(at_, format.data_bytes, full_bytes())) {}

  __device__ __forceinline__ void read(const std::byte* row) {
    load_all(vectors_, row + at_, bytes_,
             [](int i) { return i * line_bytes + lane() * vector_bytes; });
    if (has_scale()) scales_ = *reinterpret_cast<const std::uint32_t*>(row + scale_at());
  }

  /// From a row of values, which is cast if need be.
  __device__ __forceinline__ void read_token(const std::byte* token) {
    if constexpr (Casts) {
      cast(token);
    } else {
      read(token);
    }
  }

  __device__ __forceinline__ void write(std::byte* row) const {
    if (!Whole && format_.realigned && (Casts || multiples_of(4, row, bytes_))) {
      store_realigned(row + at_, bytes_, vectors_);
    } else {
#pragma unroll
      for (int i = 0; i < lines; ++i) {
        const int offset = i * line_bytes + lane() * vector_bytes;
        store<Whole>(row + at_ + offset, bytes_ - offset, vectors_[i]);
      }
    }
    if (has_scale()) *reinterpret_cast<std::uint32_t*>(row + scale_at()) = scales_;
  }

  /// To the row that each lane names, unless that is null.
  __device__ __forceinline__ void write_to_each(std::byte* row) const {
    for (unsigned left = __ballot_sync(all_lanes, row != nullptr); left != 0; left &= left - 1) {
      write(pointer_of_lane(row, first_lane(left)));
    }
  }

 private:
  static constexpr int lines = Casts ? piece_lines / 2 : piece_lines;

  __device__ int full_bytes() const { return Casts ? format_.piece_code_bytes() : piece_bytes; }
  /// The first lanes hold a word of scales each, so that the scales leave in one packet.
  __device__ std::size_t scale_at() const {
    return format_.data_bytes + index_ * format_.piece_scale_bytes() + 4 * lane();
  }
  __device__ bool has_scale() const {
    return Casts && 4 * lane() < format_.piece_scale_bytes() && scale_at() < format_.row_bytes;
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
    } else if (Casts) {
      by([](const std::byte* at, int valid) { return load_units<std::uint16_t>(at, valid); });
    } else {
      by([](const std::byte* at, int valid) { return load<false>(at, valid); });
    }
  }

  __device__ __forceinline__ void cast(const std::byte* token) {
    const bool fp4 = is_fp4(format_.dtype);
    const std::size_t start = index_ * piece_bytes;
    Vector values[piece_lines];
    load_all(
        values, token + start, bytes_left(start, format_.value_bytes, piece_bytes), [&](int i) {
          return (fp4 ? 4 * lane() + i : i / 2 * 2 * warp_size + 2 * lane() + i % 2) * vector_bytes;
        });
    if (fp4) {
      scales_ = format_.dtype == Dtype::mxfp4
                    ? cast_to_mxfp4(vectors_[0], values)
                    : cast_to_nvfp4(vectors_[0], values, format_.tensor_scale);
      vectors_[1] = {};
      return;
    }
#pragma unroll
    for (int i = 0; i < lines; ++i) {
      const std::uint32_t scales =
          cast_to_e4m3(vectors_[i], &values[2 * i], format_.dtype == Dtype::mxfp8);
      if (lane() / e4m3_scale_words == i) scales_ = scales;
    }
  }

  RowFormat format_;
  std::size_t index_;
  std::size_t at_;
  int bytes_;
  Vector vectors_[lines];
  std::uint32_t scales_ = 0;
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
