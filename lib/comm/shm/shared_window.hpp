#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "base/blocks.hpp"
#include "base/host_memory.hpp"
#include "base/mpi/mpi_ranks.hpp"
#include "comm/shm/huge_view.hpp"
#include "comm/shm/mailboxes.hpp"

namespace moebench {

/// Memory of each rank of a node that all its ranks can load and store, in an MPI-3 shared window,
/// and the mailboxes with which they take turns. Making and destroying it is collective.
class SharedWindow {
 public:
  /// `node` outlives it. Sizes may differ between ranks; capacities may not.
  SharedWindow(MpiRanks& node, std::size_t bytes, std::size_t payload_capacity, WaitPolicy wait);
  ~SharedWindow();
  SharedWindow(const SharedWindow&) = delete;
  SharedWindow& operator=(const SharedWindow&) = delete;

  static MemoryNeed need(std::size_t bytes, std::size_t payload_capacity, std::size_t node_ranks);

  Mailboxes& mailboxes() { return *mailboxes_; }
  /// Indexed by local rank. Zeroed, page-aligned and first touched by their owners.
  const std::vector<std::byte*>& segments() const { return segments_; }
  std::byte* mine() const { return segments_[rank_]; }

 private:
  int rank_;
  MPI_Win window_ = MPI_WIN_NULL;
  std::deque<HugeView> views_;
  std::vector<std::byte*> segments_;
  std::unique_ptr<Mailboxes> mailboxes_;
};

}  // namespace moebench
