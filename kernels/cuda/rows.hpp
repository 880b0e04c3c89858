#pragma once

#include "base/expert_sort.hpp"
#include "base/shape.hpp"
#include "kernels/cuda/team.hpp"

namespace moebench::cuda {

// Kernels over the rows of one device. Rows of whole 4-byte words, as all cast rows are, are
// written in aligned vectors wherever they start. Others, and sums that are no whole vectors, are
// slower.

/// For each of `count` rows, `fanout` row numbers in another buffer. Negative ones are skipped.
struct Places {
  const std::int32_t* rows = nullptr;
  std::size_t count = 0;
  std::size_t fanout = 1;
};

cudaError_t sort_selections(cudaStream_t stream, const SelectionSort& sort, int blocks);
/// The origins are aligned to 8 bytes.
cudaError_t order_rows(cudaStream_t stream, const RowOrdering& ordering, int blocks);

/// Each row of `from` goes to its places in `to`.
cudaError_t scatter_rows(cudaStream_t stream, std::byte* to, const std::byte* from,
                         const Places& places, std::size_t row_bytes, int blocks);

/// The same for tokens, which become dispatched rows on the way: any cast is fused.
cudaError_t scatter_tokens(cudaStream_t stream, std::byte* to, const std::byte* tokens,
                           const Places& places, const MoeShape& shape, int blocks);

/// BF16 tokens to rows of a block format.
cudaError_t cast_rows(cudaStream_t stream, std::byte* rows, const std::byte* tokens,
                      std::size_t count, const MoeShape& shape, int blocks);

/// The way back: each code times the scale of its block, rounded to BF16.
cudaError_t decode_rows(cudaStream_t stream, std::byte* values, const std::byte* rows,
                        std::size_t count, const MoeShape& shape, int blocks);

/// Row `places[i]` of `from` goes to row `i` of `to`.
cudaError_t gather_rows(cudaStream_t stream, std::byte* to, const std::byte* from,
                        const std::int32_t* places, std::size_t count, std::size_t row_bytes,
                        int blocks);

/// Each row of `sums` becomes the sum of the `rows` at its places times their `weights`,
/// accumulated in FP32 and rounded to nearest even.
cudaError_t sum_rows(cudaStream_t stream, std::byte* sums, const std::byte* rows,
                     const Places& places, const float* weights, const MoeShape& shape, int blocks);

/// Adds the `rows` at its places to each row of `sums`, in the same way.
cudaError_t add_rows(cudaStream_t stream, std::byte* sums, const std::byte* rows,
                     const Places& places, const MoeShape& shape, int blocks);

}  // namespace moebench::cuda
