#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "base/blocks.hpp"
#include "base/host_memory.hpp"
#include "base/mpi/shared_memory.hpp"
#include "comm/shm/mailboxes.hpp"

namespace moebench {

/// Throws Refusal on all `ranks` unless those of each node can map each other's memory. Collective.
void require_shared_memory(const MpiRanks& ranks);

/// Memory of each rank of a node that all its ranks can load and store, and the mailboxes with
/// which they take turns. Making it is collective.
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
  SharedMemory memory_;
  std::vector<std::byte*> segments_;
  std::unique_ptr<Mailboxes> mailboxes_;
};

}  // namespace moebench
