#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "base/shape.hpp"

namespace moebench::portable {

// The Kokkos kernels of rows.hpp on the default host space, behind a header free of Kokkos.
// Every call has finished when it returns.

/// Starts Kokkos until the process exits, unless it has been started. Call it after pinning, and
/// before any kernel. Each new thread calls `on_thread_start` with its number, from 1.
void start(int threads = 1, const std::function<void(int)>& on_thread_start = {});
/// Those that run a kernel, counting the caller's. It is 1 until Kokkos is started.
int threads();
/// Whether this Kokkos was built without threads.
bool is_serial();
/// Kokkos's version and host space.
std::string describe();

/// Row `i / fanout` of `from` goes to row `places[i]` of `to`, unless that is negative.
void scatter_rows(std::byte* to, const std::byte* from, std::span<const std::int32_t> places,
                  std::size_t fanout, std::size_t row_bytes);

/// Row `places[i]` of `from` goes to row `i` of `to`.
void gather_rows(std::byte* to, const std::byte* from, std::span<const std::int32_t> places,
                 std::size_t row_bytes);

/// For each token, the weighted sum of the rows at its top-k `places` that are not negative.
void sum_rows(std::byte* sums, const std::byte* rows, std::span<const std::int32_t> places,
              const float* weights, const MoeShape& shape);

/// BF16 tokens to rows of a block format.
void cast_rows(std::byte* rows, const std::byte* tokens, std::size_t count, const MoeShape& shape);

}  // namespace moebench::portable
