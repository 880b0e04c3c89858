#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace moebench {

struct WaitPolicy {
  /// Give the core away while waiting, because ranks outnumber cores.
  bool yield = false;
  double timeout_seconds = 120;
  /// Called now and then during a wait, if set.
  std::function<void()> progress;
  /// Whom this rank awaits in each round of a barrier. Without any, it awaits all at once.
  std::vector<std::vector<int>> rounds;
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
  /// The most that post_flagged() takes, in 14 lines.
  static constexpr std::size_t flagged_capacity = 784;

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
    const bool beside_flag = payload_bytes <= line - sizeof epoch_;
    payload_ = slot_ + (beside_flag ? sizeof epoch_ : line);
    lines_ = beside_flag ? 1 : 1 + (payload_bytes + line - 1) / line;
    return boxes_[rank_] + payload_;
  }

  /// Publishes the payload and all earlier cached stores of this rank. A rank that `waits` for an
  /// answer prepares its next post meanwhile.
  void post(bool waits = true) {
    word(boxes_[rank_] + slot_).store(epoch_, std::memory_order_release);
    if (waits && epoch_ < all_finished_ + depth) claim_next(0);
  }

  /// Waits until `peer` has posted in this epoch, and returns its payload. Throws RunError on
  /// time-out, as open() may.
  const std::byte* await(int peer) {
    if (word(boxes_[peer] + slot_).load(std::memory_order_acquire) < epoch_)
      wait(peer, slot_, epoch_);
    remote_lines_ += lines_;
    return boxes_[peer] + payload_;
  }

  /// In place of open() and post(). Every line has a flag of its own, so the payload arrives with
  /// its flags and not after them.
  void post_flagged(std::span<const std::byte> payload);
  /// Copies a peer's such payload. `to` has room for whole lines.
  void await_flagged(int peer, std::byte* to);

  /// Says that the last `epochs` epochs have shown every rank to have opened the first of them.
  /// open() then need not ask each rank how far it is.
  void heard_from_all(std::size_t epochs = 1) { all_finished_ = epoch_ - epochs; }

  void await_all();
  void barrier();

  /// The cache lines of other ranks that this one has had to fetch so far.
  std::uint64_t remote_lines() const { return remote_lines_; }

 private:
  static constexpr std::size_t line = 64;

  static std::atomic_ref<std::uint64_t> word(std::byte* at) {
    return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(at));
  }
  std::size_t slot_of(std::uint64_t epoch) const { return 2 * line + epoch % depth * stride_; }
  /// Takes the next epoch's lines from their last readers. It stores to them, since AMD's cores
  /// ignore a prefetch for writing of a line they share.
  void claim_next(std::size_t offset) const {
    volatile std::byte* last_byte = boxes_[rank_] + slot_of(epoch_ + 1) + offset + line - 1;
    for (std::size_t i = 0; i < lines_; ++i) last_byte[i * line] = {};
  }
  /// Returns the word at `offset` of the peer's memory once it is at least `least`.
  std::uint64_t wait(int peer, std::size_t offset, std::uint64_t least) const;
  void wait_for_room();

  std::vector<std::byte*> boxes_;
  int rank_;
  std::size_t capacity_;
  /// Where a slot's flagged lines start. No other payload reaches them, or it could pass for a
  /// flag.
  std::size_t flagged_at_;
  std::size_t stride_;
  WaitPolicy policy_;
  std::vector<int> names_;
  std::uint64_t epoch_ = 0;
  /// Every rank is known to have finished reading this epoch.
  std::uint64_t all_finished_ = 0;
  std::size_t slot_ = 0;
  std::size_t payload_ = 0;
  /// Of this epoch's flag and payload.
  std::size_t lines_ = 0;
  std::uint64_t remote_lines_ = 0;
};

}  // namespace moebench
