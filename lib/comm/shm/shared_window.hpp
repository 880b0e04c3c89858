#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "base/blocks.hpp"
#include "base/host_memory.hpp"
#include "base/mpi/mpi_ranks.hpp"
#include "comm/shm/mailboxes.hpp"

namespace moebench {

/// Throws Refusal on all `ranks` unless those of each node can map each other's memory. Collective.
void require_shared_memory(const MpiRanks& ranks);

/// Memory of each rank of a node that all its ranks can load and store, and the mailboxes with
/// which they take turns. Making it is collective.
///
/// It is a file without a name, not an MPI window: some MPIs have no shared windows as sites set
/// them up, and this needs no room in /dev/shm and leaves nothing behind after a kill.
class SharedWindow {
 public:
  /// `node` outlives it. Sizes may differ between ranks; capacities may not.
  SharedWindow(MpiRanks& node, std::size_t bytes, std::size_t payload_capacity, WaitPolicy wait);

  static MemoryNeed need(std::size_t bytes, std::size_t payload_capacity, std::size_t node_ranks);

  Mailboxes& mailboxes() { return *mailboxes_; }
  /// Indexed by local rank. Zeroed, page-aligned and first touched by their owners.
  const std::vector<std::byte*>& segments() const { return segments_; }
  std::byte* mine() const { return segments_[rank_]; }

 private:
  int rank_;
  Buffer memory_;
  std::vector<std::byte*> segments_;
  std::unique_ptr<Mailboxes> mailboxes_;
};

}  // namespace moebench
