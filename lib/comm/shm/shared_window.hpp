#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "base/blocks.hpp"
#include "base/host_memory.hpp"
#include "base/mpi/mpi_ranks.hpp"
#include "comm/shm/mailboxes.hpp"

namespace moebench {

/// A second view of shared memory, placed so that it can lie on huge pages.
///
/// Private buffers get huge pages for the asking, but /dev/shm seldom does, and rows scattered over
/// small pages miss the TLB. Linux 6.1 can collapse shared pages on request, though only where the
/// address and the file offset agree modulo the huge page size, which MPI does not arrange.
class HugeView {
 public:
  /// `memory` is page-aligned. Where no view can be made, data() is that memory itself.
  explicit HugeView(std::span<std::byte> memory);
  ~HugeView();
  HugeView(const HugeView&) = delete;
  HugeView& operator=(const HugeView&) = delete;

  std::byte* data() const { return data_; }
  /// Asks for huge pages, which are allocated near the caller if there are none yet. Best effort.
  void collapse() const;

 private:
  std::byte* data_;
  std::size_t bytes_;
  std::span<std::byte> reserved_;
};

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
