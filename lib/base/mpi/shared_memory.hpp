#pragma once

#include <string>
#include <vector>

#include "base/mpi/mpi_ranks.hpp"
#include "moebench/memory.hpp"

namespace moebench {

std::size_t page_bytes();

/// Empty if the `ranks` of each node can map each other's memory. Collective, and alike on all.
std::string why_no_shared_memory(const MpiRanks& ranks);

/// Memory of each rank of a node that all its ranks can load and store. Making it is collective.
///
/// It is a file without a name, not an MPI window: some MPIs have no shared windows as sites set
/// them up, and this needs no room in /dev/shm and leaves nothing behind after a kill.
class SharedMemory {
 public:
  /// Sizes may differ between ranks.
  SharedMemory(MpiRanks& node, std::size_t bytes);

  /// Indexed by rank. Zeroed, and in whole pages that lie on their owners' NUMA nodes.
  const std::vector<std::byte*>& parts() const { return parts_; }

 private:
  Buffer memory_;
  std::vector<std::byte*> parts_;
};

}  // namespace moebench
