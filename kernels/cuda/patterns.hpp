#pragma once

#include "base/pattern.hpp"
#include "base/shape.hpp"
#include "kernels/cuda/team.hpp"

namespace moebench::cuda {

// Makes and checks the test data of core/pattern.hpp. Periods and arrays of patterns are in device
// memory. Checks only read, so a wrong row can be fetched afterwards and described on the host.

/// What a check's result must hold beforehand: every byte 0xff.
inline constexpr std::uint64_t nothing_wrong = ~std::uint64_t{0};

/// Bytes to fill or to check.
struct Sweep {
  std::byte* data = nullptr;
  /// Null to fill. A check lowers this word of device memory to the first wrong byte's offset.
  std::uint64_t* first_wrong = nullptr;
  int blocks = 1;
};

inline Sweep filling(std::byte* data, int blocks) { return {data, nullptr, blocks}; }
inline Sweep checking(const std::byte* data, std::uint64_t* first_wrong, int blocks) {
  return {const_cast<std::byte*>(data), first_wrong, blocks};
}

cudaError_t sweep_pattern(cudaStream_t stream, const Sweep& sweep, std::size_t bytes,
                          std::uint32_t key);
cudaError_t sweep_repeating(cudaStream_t stream, const Sweep& sweep, std::size_t bytes,
                            const std::byte* period, std::size_t period_bytes);
/// Tokens, or with signs the experts' outputs, in the shape's value type.
cudaError_t sweep_rows(cudaStream_t stream, const Sweep& sweep, const MoeShape& shape,
                       const RowPattern* patterns, std::size_t rows);
/// Tokens as dispatch should deliver them. Signs are ignored.
cudaError_t sweep_dispatched(cudaStream_t stream, const Sweep& sweep, const MoeShape& shape,
                             const RowPattern* patterns, std::size_t rows);
/// What combine should leave.
cudaError_t sweep_sums(cudaStream_t stream, const Sweep& sweep, const MoeShape& shape,
                       const SumPattern* patterns, std::size_t rows);

}  // namespace moebench::cuda
