#pragma once

#include <array>

#include "comm/api/moe_slot.hpp"
#include "comm/shm/moe/row_lists.hpp"
#include "comm/shm/shared_window.hpp"

namespace moebench {

/// Dispatch and combine of few tokens on one node, in which a rank touches no rows but its own.
///
/// A token crosses to each rank that needs it once, through a buffer of that pair of ranks, and
/// one partial sum in FP32 comes back. Each operation has one round of signals. A pair's two
/// buffers change sides every time, so a rank writes only lines that it was the last to read. Those
/// are in its cache, and no peer can still need them.
class MoePull {
 public:
  /// The most tokens of a rank, for which each rank provides bytes(). It is 0 if the ranks cannot
  /// work in this way.
  static std::size_t capacity(const MpiRanks& comm, const MoeRoom& room);
  static std::size_t bytes(const MpiRanks& comm, const MoeRoom& room);
  /// Of the mailboxes.
  static std::size_t payload_bytes(const MpiRanks& comm) {
    return sizeof(std::uint32_t) * (2 + comm.size());
  }

  /// Each rank's segment of the window starts with its bytes().
  MoePull(const MpiRanks& comm, const MoeRoom& room, SharedWindow& window, ThreadPool& threads);

  /// Says whether all ranks are `willing`, in which case their tokens are on offer. It is a barrier
  /// in any case, and throws Refusal if any rank objects. Such a rank gives no tokens.
  bool offer(const MoeTokens& tokens, Objection objection, bool willing);
  /// Of the last offer.
  bool any_willing() const { return willing_ranks_ > 0; }
  /// Takes this rank's rows from what is on offer.
  void take(std::byte* rows, RowOrigin* origins, std::span<std::int32_t> expert_counts);

  void start_combine(const std::byte* outputs, std::byte* sums);
  /// Call once every rank's signal of start_combine() has come.
  void finish_combine();

  MoeTrace trace() const;

 private:
  /// A selection, as its holder is told of it.
  struct Entry {
    std::int32_t selection;
    /// Counted from the holder's first.
    std::int32_t expert;
    float weight;
    /// The token's place among those on offer to this holder.
    std::uint32_t place;
  };
  /// Where the parts of a pair's buffer start.
  struct Parts {
    std::size_t token_stride, partial_stride, tokens, partials, end;
    Parts(const MoeShape& shape, std::size_t capacity);
  };
  struct Peer {
    /// The pair's buffers; the first is in the lower rank's memory.
    std::array<std::byte*, 2> buffers;
    /// What this rank offers to the peer.
    std::uint32_t entries = 0;
    std::uint32_t tokens = 0;
    std::size_t last_token = 0;
    /// What the peer offered, and the rows that those became.
    std::span<const Entry> offered;
    std::vector<std::uint32_t> rows;
  };

  std::byte* outgoing(int peer, unsigned turn) const {
    return peers_[peer].buffers[(turn + (peer < rank_ ? 1 : 0)) % 2];
  }
  std::byte* incoming(int peer, unsigned turn) const { return outgoing(peer, turn + 1); }
  void stage(const MoeTokens& tokens);
  void add_terms(const Peer& peer, std::size_t& next, std::size_t token, const std::byte* outputs);

  const MoeRoom& room_;
  int rank_;
  Mailboxes& mailboxes_;
  Parts parts_;
  /// For each expert, its rank, and its number there.
  std::vector<std::pair<std::int32_t, std::int32_t>> homes_;
  std::vector<Peer> peers_;
  unsigned dispatches_ = 0;
  unsigned combines_ = 0;
  int willing_ranks_ = 0;
  bool combined_ = false;

  MoeTokens tokens_;
  /// For each of this rank's tokens in turn, the other ranks that it goes to.
  struct Visit {
    std::uint32_t token;
    std::int32_t peer;
    std::uint32_t place;
  };
  std::vector<Visit> visits_;
  std::vector<std::size_t> rows_at_;
  std::vector<std::uint32_t> cursors_;
  RowCopies copies_;
  RowSums sums_;
  std::size_t first_own_sum_ = 0;
};

}  // namespace moebench
