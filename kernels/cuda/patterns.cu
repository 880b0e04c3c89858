#include "kernels/cuda/patterns.hpp"
#include "kernels/cuda/pieces.cuh"

namespace moebench::cuda {
namespace {

// A source gives the 16 bytes that belong at an offset of a row.

template <class WordAt>
__device__ __forceinline__ Vector vector_of(std::size_t at, WordAt word_at) {
  const auto first = static_cast<std::uint32_t>(at / 4);
  return {{word_at(first), word_at(first + 1), word_at(first + 2), word_at(first + 3)}};
}

struct RawWords {
  std::uint32_t key;

  __device__ Vector operator()(std::size_t /*row*/, std::size_t at) const {
    return vector_of(at, [&](std::uint32_t word) { return pattern_word(key, word); });
  }
};

struct Repeating {
  const std::byte* period;
  std::size_t bytes;

  __device__ Vector operator()(std::size_t /*row*/, std::size_t at) const {
    std::size_t next = at % bytes;
    if (next + vector_bytes <= bytes) return load<false>(period + next, vector_bytes);
    Vector vector{};
#pragma unroll
    for (int i = 0; i < vector_bytes; ++i) {
      vector.words[i / 4] |= static_cast<std::uint32_t>(period[next]) << (i % 4 * 8);
      if (++next == bytes) next = 0;
    }
    return vector;
  }
};

struct TokenWords {
  Dtype dtype;
  TokenBits bits;
  /// Turns a word's number into its block's.
  int block_shift;

  __device__ Vector operator()(RowPattern pattern, std::size_t at) const {
    return vector_of(at, [&](std::uint32_t word) {
      std::uint32_t random = pattern_word(pattern.key, word);
      std::uint32_t set = bits.set;
      if (is_block_format(dtype)) {
        if (word % (1U << block_shift) == 0) random |= largest_magnitude;
        set += block_exponent(pattern.key, word >> block_shift) * 0x00800080U;
      }
      return ((random & bits.keep) + set) ^ flips(pattern.signs, word);
    });
  }

  __device__ std::uint32_t flips(std::uint32_t signs, std::uint32_t word) const {
    if (size_of(dtype) == 4) {
      return (signs >> (word % sign_period) & 1U) * (dtype == Dtype::int32 ? ~1U : 0x80000000U);
    }
    const std::uint32_t pair = signs >> (2 * word % sign_period);
    return (pair & 1U) << 15U | (pair & 2U) << 30U;
  }
};

TokenWords token_words(const MoeShape& shape) {
  return {shape.dtype, token_bits(shape.dtype),
          std::countr_zero(block_format(shape.dtype).block / 2)};
}

struct ValueRows {
  TokenWords tokens;
  const RowPattern* patterns;
  std::uint32_t kept_signs;

  __device__ Vector operator()(std::size_t row, std::size_t at) const {
    return tokens({patterns[row].key, patterns[row].signs & kept_signs}, at);
  }
};

struct CastRows {
  const RowPattern* patterns;
  Dtype dtype;
  std::uint32_t hidden;
  std::uint32_t block;
  std::uint32_t code_words;

  __device__ Vector operator()(std::size_t row, std::size_t at) const {
    const std::uint32_t key = patterns[row].key;
    return vector_of(at, [&](std::uint32_t word) {
      if (word >= code_words) return scales(key, word - code_words);
      return is_fp4(dtype) ? codes<8>(key, word) : codes<4>(key, word);
    });
  }

  __device__ std::uint32_t scales(std::uint32_t key, std::uint32_t word) const {
    if (dtype == Dtype::fp8) return pattern_scale(dtype, key, word);
    std::uint32_t bytes = 0;
    for (std::uint32_t i = 0; i < 4 && (4 * word + i) * block < hidden; ++i)
      bytes |= pattern_scale(dtype, key, 4 * word + i) << (8 * i);
    return bytes;
  }

  /// A word of `Count` codes.
  template <std::uint32_t Count>
  __device__ std::uint32_t codes(std::uint32_t key, std::uint32_t word) const {
    const std::uint32_t first = word * Count;
    std::uint32_t all = 0;
#pragma unroll
    for (std::uint32_t i = 0; i < Count; ++i) {
      auto half = static_cast<std::uint16_t>(pattern_word(key, first / 2 + i / 2) >> (i % 2 * 16));
      if (i == 0 && (first & (block - 1)) == 0) half |= largest_magnitude;
      if (first + i < hidden)
        all |= std::uint32_t{pattern_code(Count == 8, half)} << (32 / Count * i);
    }
    return all;
  }
};

/// Uses the scalar conversions, and not the codecs under test.
struct SumRows {
  TokenWords tokens;
  const SumPattern* patterns;

  __device__ Vector operator()(std::size_t row, std::size_t at) const {
    const SumPattern& pattern = patterns[row];
    Vector vector = tokens({pattern.key, 0}, at);
#pragma unroll
    for (int i = 0; i < 4; ++i) vector.words[i] = scaled(vector.words[i], pattern, at / 4 + i);
    return vector;
  }

  __device__ std::uint32_t scaled(std::uint32_t bits, const SumPattern& pattern,
                                  std::size_t word) const {
    // Terms that cancel sum to +0, while a negative element times 0 is -0: hence the added zero.
    const auto times = [&](float value, std::size_t element) {
      return value * pattern.factors[element % sign_period] + 0.0F;
    };
    const auto low = static_cast<std::uint16_t>(bits);
    const auto high = static_cast<std::uint16_t>(bits >> 16U);
    switch (tokens.dtype) {
      case Dtype::int32:
        return bits * pattern.factors[word % sign_period];
      case Dtype::fp32:
        return std::bit_cast<std::uint32_t>(times(std::bit_cast<float>(bits), word));
      case Dtype::fp16:
        return to_fp16(times(from_fp16(low), 2 * word)) |
               std::uint32_t{to_fp16(times(from_fp16(high), 2 * word + 1))} << 16U;
      default:
        return to_bf16(times(from_bf16(low), 2 * word)) |
               std::uint32_t{to_bf16(times(from_bf16(high), 2 * word + 1))} << 16U;
    }
  }
};

/// 16 if there is none.
__device__ int first_difference(const Vector& one, const Vector& other) {
  int byte = vector_bytes;
#pragma unroll
  for (int i = 3; i >= 0; --i) {
    const std::uint32_t bits = one.words[i] ^ other.words[i];
    if (bits != 0) byte = 4 * i + (__ffs(static_cast<int>(bits)) - 1) / 8;
  }
  return byte;
}

template <class Source>
struct SweepJob {
  Sweep sweep;
  std::size_t rows;
  std::size_t row_bytes;
  Source source;
};

template <class Source>
__global__ void __launch_bounds__(block_threads, 1) sweep_kernel(const SweepJob<Source> job) {
  const std::size_t pieces = ceil_div(job.row_bytes, piece_bytes);
  const bool fills = job.sweep.first_wrong == nullptr;
  for (std::size_t item = first_item(); item < job.rows * pieces; item += item_stride()) {
    const std::size_t row = item / pieces;
    const std::size_t start = item % pieces * piece_bytes;
    const std::size_t at = start + lane() * vector_bytes;
    int valid = bytes_left(start, job.row_bytes, piece_bytes) - lane() * vector_bytes;
    std::byte* data = job.sweep.data + row * job.row_bytes + at;
    Vector found[piece_lines];
#pragma unroll
    for (int i = 0; i < piece_lines; ++i) {
      found[i] = load<false>(data + i * line_bytes, fills ? 0 : valid - i * line_bytes);
    }
    // One copy of the source's code is enough; rotating keeps `found` in registers.
#pragma unroll 1
    for (int offset = 0; valid > 0; offset += line_bytes, valid -= line_bytes) {
      const Vector expected = job.source(row, at + offset);
      if (fills) {
        store<false>(data + offset, valid, expected);
        continue;
      }
      const int byte = first_difference(expected, found[0]);
      if (byte < vector_bytes && byte < valid) {
        atomicMin(reinterpret_cast<unsigned long long*>(job.sweep.first_wrong),
                  static_cast<unsigned long long>(data - job.sweep.data + offset + byte));
        return;
      }
#pragma unroll
      for (int i = 1; i < piece_lines; ++i) found[i - 1] = found[i];
    }
  }
}

template <class Source>
cudaError_t run(cudaStream_t stream, const Sweep& sweep, std::size_t rows, std::size_t row_bytes,
                const Source& source) {
  const int grid = grid_for(rows * ceil_div(row_bytes, piece_bytes), sweep.blocks);
  return launch(sweep_kernel<Source>, stream, grid, block_threads,
                SweepJob<Source>{sweep, rows, row_bytes, source});
}

}  // namespace

cudaError_t sweep_pattern(cudaStream_t stream, const Sweep& sweep, std::size_t bytes,
                          std::uint32_t key) {
  return run(stream, sweep, 1, bytes, RawWords{key});
}

cudaError_t sweep_repeating(cudaStream_t stream, const Sweep& sweep, std::size_t bytes,
                            const std::byte* period, std::size_t period_bytes) {
  if (period_bytes == 0 && bytes != 0) return cudaErrorInvalidValue;
  return run(stream, sweep, 1, bytes, Repeating{period, period_bytes});
}

cudaError_t sweep_rows(cudaStream_t stream, const Sweep& sweep, const MoeShape& shape,
                       const RowPattern* patterns, std::size_t rows) {
  return run(stream, sweep, rows, shape.value_row_bytes(),
             ValueRows{token_words(shape), patterns, ~0U});
}

cudaError_t sweep_dispatched(cudaStream_t stream, const Sweep& sweep, const MoeShape& shape,
                             const RowPattern* patterns, std::size_t rows) {
  const std::size_t row_bytes = shape.dispatch_row_bytes();
  if (!shape.casts()) {
    return run(stream, sweep, rows, row_bytes, ValueRows{token_words(shape), patterns, 0});
  }
  return run(stream, sweep, rows, row_bytes,
             CastRows{patterns, shape.dtype, static_cast<std::uint32_t>(shape.hidden),
                      static_cast<std::uint32_t>(block_format(shape.dtype).block),
                      static_cast<std::uint32_t>(shape.scales_offset() / 4)});
}

cudaError_t sweep_sums(cudaStream_t stream, const Sweep& sweep, const MoeShape& shape,
                       const SumPattern* patterns, std::size_t rows) {
  return run(stream, sweep, rows, shape.value_row_bytes(), SumRows{token_words(shape), patterns});
}

}  // namespace moebench::cuda
