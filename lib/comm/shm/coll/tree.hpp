#pragma once

#include <span>
#include <vector>

#include "comm/api/call.hpp"
#include "comm/shm/hierarchy.hpp"
#include "comm/shm/mailboxes.hpp"

namespace moebench {

/// A small reduction or gather, whose whole size fits a mailbox. At each level a rank posts what
/// its part has so far, and reads what one partner in each other part has. Every rank thus ends
/// with the whole result, after as many signals as there are levels. It is meant for large
/// nodes: a barrier fetches 3, 6 and 9 remote cache lines on 8, 32 and 128 ranks, as tests count on
/// a synthetic machine with two sockets. No such machine has timed it.
class TreeCollectives {
 public:
  TreeCollectives(Mailboxes& mailboxes, std::span<const Level> levels)
      : mailboxes_(mailboxes), levels_(levels), whole_(mailboxes.capacity()) {}

  void start(const Call& call);
  void finish(const Call& call);

 private:
  void post(const Call& call, const Level& level);
  void merge(const Call& call, const Level& level);

  Mailboxes& mailboxes_;
  std::span<const Level> levels_;
  /// The result so far.
  std::vector<std::byte> whole_;
  std::vector<const std::byte*> terms_;
};

}  // namespace moebench
