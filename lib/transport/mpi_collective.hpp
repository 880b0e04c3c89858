#pragma once

#include "base/mpi/mpi_ranks.hpp"
#include "device/host_memory.hpp"
#include "transport/collective.hpp"

namespace moebench {

/// The memory that a collective's buffers lie in, and the work on it that MPI does not do. Each
/// call has finished when it returns.
struct MpiMemory {
  std::function<Buffer(std::size_t bytes)> allocate;
  std::function<void(std::byte* to, const std::byte* from, std::size_t bytes)> copy;
  std::function<void(std::byte* sums, std::size_t count, Dtype dtype, int divisor)> divide;
};

MpiMemory host_mpi_memory();

/// The plain MPI call. Where a count would pass `count_limit`, data moves as one large element and
/// reductions go in pieces.
std::unique_ptr<CollectiveRunner> make_mpi_collective(MpiRanks& comm, const Collective& collective,
                                                      std::size_t slots,
                                                      std::size_t count_limit = INT_MAX,
                                                      MpiMemory memory = host_mpi_memory());
MemoryNeed mpi_collective_need(const Collective& collective, std::size_t slots);

}  // namespace moebench
