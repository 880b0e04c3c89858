#include "kernels/cuda/pieces.cuh"
#include "kernels/cuda/rows.hpp"

namespace moebench::cuda {
namespace {

struct RowJob {
  std::byte* to;
  const std::byte* from;
  Places places;
  RowFormat format;
  /// Moving: row `i` is read from its place, rather than written to its places.
  bool gathers = false;
  /// Summing: null to add the rows, unweighted, to what is there.
  const float* weights = nullptr;

  __host__ __device__ std::size_t items() const { return places.count * format.pieces(); }
  bool whole() const { return format.whole() && whole_vectors(to, from); }
};

/// Without places, each row keeps its number.
template <bool Casts, bool Whole>
__global__ void __launch_bounds__(block_threads, 1) move_kernel(const RowJob job) {
  const RowFormat& format = job.format;
  const Places& places = job.places;
  for (std::size_t item = first_item(); item < job.items(); item += item_stride()) {
    const std::size_t row = item / format.pieces();
    Piece<Casts, Whole> piece(format, item % format.pieces());
    piece.read_token(job.from + (job.gathers ? places.rows[row] : row) * format.value_bytes);
    if (job.gathers || places.rows == nullptr) {
      piece.write(job.to + row * format.row_bytes);
      continue;
    }
    for (std::size_t first = 0; first < places.fanout; first += warp_size) {
      const std::size_t slot = first + lane();
      const std::int32_t place =
          slot < places.fanout ? places.rows[row * places.fanout + slot] : -1;
      piece.write_to_each(place < 0 ? nullptr : job.to + place * format.row_bytes);
    }
  }
}

template <class Codec, bool Whole>
__global__ void __launch_bounds__(block_threads, 1) sum_kernel(const RowJob job) {
  const RowFormat& format = job.format;
  const std::size_t fanout = job.places.fanout;
  // When adding, the first term is the row itself.
  const std::size_t own = job.weights == nullptr ? 1 : 0;
  for (std::size_t item = first_item(); item < job.items(); item += item_stride()) {
    const std::size_t row = item / format.pieces();
    std::byte* result = job.to + row * format.value_bytes;
    PieceSum<Codec, Whole> sum(format, item % format.pieces());
    for (std::size_t first = 0; first < own + fanout; first += warp_size) {
      const std::size_t term = first + lane();
      const std::byte* source = term < own ? result : nullptr;
      float weight = 1;
      if (term >= own && term - own < fanout) {
        const std::size_t selection = row * fanout + term - own;
        const std::int32_t place = job.places.rows[selection];
        if (place >= 0) source = job.from + place * format.value_bytes;
        if (own == 0) weight = job.weights[selection];
      }
      sum.add_each(source, weight);
    }
    sum.write(result);
  }
}

struct DecodeJob {
  std::byte* values;
  const std::byte* rows;
  std::size_t count;
  RowFormat format;
};

/// A lane makes a vector of eight values, which share a scale.
__global__ void __launch_bounds__(block_threads, 1) decode_kernel(const DecodeJob job) {
  const RowFormat& format = job.format;
  const bool fp4 = is_fp4(format.dtype);
  const auto block_vectors = static_cast<std::uint32_t>(block_format(format.dtype).block / 8);
  for (std::size_t item = first_item(); item < job.count * format.pieces(); item += item_stride()) {
    const std::byte* row = job.rows + item / format.pieces() * format.row_bytes;
    std::byte* values = job.values + item / format.pieces() * format.value_bytes;
    const auto first =
        static_cast<std::uint32_t>(item % format.pieces() * piece_lines * warp_size + lane());
    // All loads come before any store, so that they overlap.
    Vector codes[piece_lines] = {};
    float scales[piece_lines] = {};
#pragma unroll
    for (int i = 0; i < piece_lines; ++i) {
      const std::uint32_t vector = first + i * warp_size;
      if (std::size_t{vector} * vector_bytes >= format.value_bytes) continue;
      const int bytes = fp4 ? 4 : 8;
      const std::size_t at = std::size_t{vector} * bytes;
      codes[i] = load_units<std::uint32_t>(row + at, bytes_left(at, format.data_bytes, bytes));
      scales[i] = block_scale(format.dtype, row + format.data_bytes, vector / block_vectors,
                              format.tensor_scale);
    }
#pragma unroll
    for (int i = 0; i < piece_lines; ++i) {
      const std::size_t at = std::size_t{first + i * warp_size} * vector_bytes;
      if (at >= format.value_bytes) continue;
      Bf16Codec::Values wide;
#pragma unroll
      for (int k = 0; k < 8; ++k) {
        wide[k] = scales[i] *
                  (fp4 ? from_fp4(codes[i].words[0] >> (4 * k))
                       : from_fp8(static_cast<std::uint8_t>(codes[i].words[k / 4] >> (k % 4 * 8))));
      }
      store<false>(values + at, bytes_left(at, format.value_bytes, vector_bytes),
                   Bf16Codec::narrow(wide));
    }
  }
}

cudaError_t move(cudaStream_t stream, const RowJob& job, bool casts, int blocks) {
  const auto kernel = casts ? (job.whole() ? move_kernel<true, true> : move_kernel<true, false>)
                            : (job.whole() ? move_kernel<false, true> : move_kernel<false, false>);
  return launch(kernel, stream, grid_for(job.items(), blocks), block_threads, job);
}

}  // namespace

cudaError_t scatter_rows(cudaStream_t stream, std::byte* to, const std::byte* from,
                         const Places& places, std::size_t row_bytes, int blocks) {
  if (places.fanout == 0) return cudaSuccess;
  return move(stream, {to, from, places, plain_format(row_bytes)}, false, blocks);
}

cudaError_t scatter_tokens(cudaStream_t stream, std::byte* to, const std::byte* tokens,
                           const Places& places, const MoeShape& shape, int blocks) {
  if (places.fanout == 0) return cudaSuccess;
  return move(stream, {to, tokens, places, dispatch_format(shape)}, shape.casts(), blocks);
}

cudaError_t cast_rows(cudaStream_t stream, std::byte* rows, const std::byte* tokens,
                      std::size_t count, const MoeShape& shape, int blocks) {
  return scatter_tokens(stream, rows, tokens, {nullptr, count}, shape, blocks);
}

cudaError_t decode_rows(cudaStream_t stream, std::byte* values, const std::byte* rows,
                        std::size_t count, const MoeShape& shape, int blocks) {
  if (!shape.casts()) return cudaErrorInvalidValue;
  const DecodeJob job{values, rows, count, dispatch_format(shape)};
  return launch(decode_kernel, stream, grid_for(count * job.format.pieces(), blocks), block_threads,
                job);
}

cudaError_t gather_rows(cudaStream_t stream, std::byte* to, const std::byte* from,
                        const std::int32_t* places, std::size_t count, std::size_t row_bytes,
                        int blocks) {
  return move(stream, {to, from, {places, count}, plain_format(row_bytes), true}, false, blocks);
}

cudaError_t sum_rows(cudaStream_t stream, std::byte* sums, const std::byte* rows,
                     const Places& places, const float* weights, const MoeShape& shape,
                     int blocks) {
  const RowJob job{sums, rows, places, plain_format(shape.value_row_bytes()), false, weights};
  return with_sum_codec(shape.value_dtype(), [&]<class Codec>(Codec) {
    return launch(job.whole() ? sum_kernel<Codec, true> : sum_kernel<Codec, false>, stream,
                  grid_for(job.items(), blocks), block_threads, job);
  });
}

cudaError_t add_rows(cudaStream_t stream, std::byte* sums, const std::byte* rows,
                     const Places& places, const MoeShape& shape, int blocks) {
  return sum_rows(stream, sums, rows, places, nullptr, shape, blocks);
}

}  // namespace moebench::cuda
