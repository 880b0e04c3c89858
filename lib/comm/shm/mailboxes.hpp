#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace moebench {

struct WaitPolicy {
  /// Give the core away while waiting, because ranks outnumber cores.
  bool yield = false;
  double timeout_seconds = 120;
  /// Called now and then during a wait, if set.
  std::function<void()> progress;
};

/// How the ranks of a node signal each other: a ring of epoch-numbered flags for each rank, with a
/// payload beside each flag. Only a flag's owner writes it, and it is never reset.
///
/// Every rank opens every epoch, in the same order, whether or not it posts or awaits in it. An
/// awaited payload stays valid until the reader opens its next epoch. A rank that only posts can
/// run up to `depth` epochs ahead of the slowest. The class knows nothing of MPI.
class Mailboxes {
 public:
  static constexpr std::size_t depth = 32;

  /// The zeroed, line-aligned memory that each rank must provide.
  static std::size_t bytes_for(std::size_t payload_capacity);

  /// `boxes[i]` is rank i's memory, and `names[i]` what a time-out calls it.
  Mailboxes(std::vector<std::byte*> boxes, int rank, std::size_t payload_capacity,
            WaitPolicy policy, std::vector<int> names);

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(boxes_.size()); }
  std::size_t capacity() const { return capacity_; }

  /// Starts the next epoch and returns where to write a payload of the size that all ranks use.
  std::byte* open(std::size_t payload_bytes = 0) {
    // Telling only now and then keeps this line from bouncing between cores.
    if (epoch_ % (depth / 4) == 0) word(boxes_[rank_]).store(epoch_, std::memory_order_release);
    ++epoch_;
    if (epoch_ > all_finished_ + depth) wait_for_room();
    slot_ = slot_of(epoch_);
    payload_ = slot_ + (payload_bytes <= line - sizeof epoch_ ? sizeof epoch_ : line);
    return boxes_[rank_] + payload_;
  }

  /// Publishes the payload and all earlier cached stores of this rank.
  void post() { word(boxes_[rank_] + slot_).store(epoch_, std::memory_order_release); }

  /// Waits until `peer` has posted in this epoch, and returns its payload. Throws RunError on
  /// time-out, as open() may.
  const std::byte* await(int peer) {
    if (word(boxes_[peer] + slot_).load(std::memory_order_acquire) < epoch_)
      wait(peer, slot_, epoch_);
    return boxes_[peer] + payload_;
  }

  /// A hint that the next epoch's payload has this size. Its lines are claimed from their last
  /// readers now, while this rank would be waiting anyway.
  void expect_payload(std::size_t bytes) const;

  void await_all();
  void barrier();

 private:
  static constexpr std::size_t line = 64;

  static std::atomic_ref<std::uint64_t> word(std::byte* at) {
    return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(at));
  }
  std::size_t slot_of(std::uint64_t epoch) const { return 2 * line + epoch % depth * stride_; }
  /// Returns the word at `offset` of the peer's memory once it is at least `least`.
  std::uint64_t wait(int peer, std::size_t offset, std::uint64_t least) const;
  void wait_for_room();

  std::vector<std::byte*> boxes_;
  int rank_;
  std::size_t capacity_;
  std::size_t stride_;
  WaitPolicy policy_;
  std::vector<int> names_;
  std::uint64_t epoch_ = 0;
  /// Every rank is known to have finished reading this epoch.
  std::uint64_t all_finished_ = 0;
  std::size_t slot_ = 0;
  std::size_t payload_ = 0;
};

}  // namespace moebench
