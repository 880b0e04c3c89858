#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "base/blocks.hpp"
#include "base/mpi/mpi_ranks.hpp"
#include "device/host_memory.hpp"
#include "kernels/cpu/copy.hpp"
#include "transport/huge_view.hpp"
#include "transport/mailboxes.hpp"

namespace moebench {

/// What the direct route needs to know of the host.
struct HostTraits {
  WaitPolicy wait;
  /// The host's caches divided among its ranks.
  std::size_t cache_share_bytes = 0;

  /// Streaming pays once the bytes that a rank touches would not stay in its caches anyway.
  /// Measured, that is from about a quarter of them, since other work runs between two calls.
  cpu::Stores stores_for(std::size_t touched_bytes) const {
    return touched_bytes > cache_share_bytes / 4 ? cpu::Stores::streaming : cpu::Stores::cached;
  }
};

/// Hands out line-aligned offsets in one allocation.
class Carver {
 public:
  std::size_t take(std::size_t bytes) {
    const std::size_t offset = size_;
    size_ += round_up(bytes, cache_line_bytes);
    return offset;
  }
  std::size_t size() const { return size_; }

 private:
  std::size_t size_ = 0;
};

/// Memory of each rank of a node that all its ranks can load and store, in an MPI-3 shared window,
/// and the mailboxes with which they take turns. Making and destroying it is collective.
class SharedWindow {
 public:
  /// The node is this rank's in `comm`. Sizes may differ between ranks; capacities may not.
  SharedWindow(const MpiRanks& comm, std::size_t bytes, std::size_t payload_capacity,
               WaitPolicy wait);
  ~SharedWindow();
  SharedWindow(const SharedWindow&) = delete;
  SharedWindow& operator=(const SharedWindow&) = delete;

  static MemoryNeed need(std::size_t bytes, std::size_t payload_capacity, std::size_t node_ranks);

  MpiRanks& node() { return *node_; }
  Mailboxes& mailboxes() { return *mailboxes_; }
  /// Indexed by local rank. Zeroed, page-aligned and first touched by their owners.
  const std::vector<std::byte*>& segments() const { return segments_; }
  std::byte* mine() const { return segments_[node_->rank()]; }

 private:
  std::unique_ptr<MpiRanks> node_;
  MPI_Win window_ = MPI_WIN_NULL;
  std::deque<HugeView> views_;
  std::vector<std::byte*> segments_;
  std::unique_ptr<Mailboxes> mailboxes_;
};

}  // namespace moebench
