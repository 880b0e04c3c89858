#include "comm/shm/moe/pull.hpp"

#include <algorithm>
#include <numeric>

#include "base/units.hpp"

namespace moebench {
namespace {

/// What a rank spends on its pairs' buffers at most. It bounds memory; speed is measured.
constexpr std::size_t most_pair_bytes = 4 * mib;

}  // namespace

MoePull::Parts::Parts(const MoeShape& shape, std::size_t capacity)
    : token_stride(round_up(shape.dispatch_row_bytes(), cache_line_bytes)),
      partial_stride(round_up(shape.hidden * sizeof(float), cache_line_bytes)),
      tokens(round_up(capacity * shape.topk * sizeof(Entry), cache_line_bytes)),
      partials(tokens + capacity * token_stride),
      end(partials + capacity * partial_stride) {}

std::size_t MoePull::capacity(const MpiRanks& comm, const MoeRoom& room) {
  if (comm.nodes() > 1 || comm.size() == 1) return 0;
  return std::min(std::ranges::max(room.tokens_of),
                  most_pair_bytes / (comm.size() - 1) / Parts(room.shape, 1).end);
}

std::size_t MoePull::bytes(const MpiRanks& comm, const MoeRoom& room) {
  const Parts parts(room.shape, capacity(comm, room));
  // A rank's buffer with itself comes last. It holds no partial sums, and tokens only once cast.
  return (comm.size() - 1) * parts.end + (room.shape.casts() ? parts.partials : parts.tokens);
}

MoePull::MoePull(const MpiRanks& comm, const MoeRoom& room, SharedWindow& window,
                 ThreadPool& threads)
    : room_(room),
      rank_(comm.rank()),
      mailboxes_(window.mailboxes()),
      parts_(room.shape, capacity(comm, room)),
      cursors_(room.experts),
      copies_(room.shape, threads),
      sums_(room.shape, threads) {
  const int ranks = comm.size();
  const auto buffer = [&](int owner, int other) {
    return window.segments()[owner] + (other - owner - 1 + ranks) % ranks * parts_.end;
  };
  const Blocks experts(room.shape.experts, ranks);
  for (int peer = 0; peer < ranks; ++peer) {
    const auto [lower, upper] = std::minmax(rank_, peer);
    peers_.push_back({.buffers = {buffer(lower, upper), buffer(upper, lower)}});
    for (std::size_t expert = 0; expert < experts.size(peer); ++expert)
      homes_.emplace_back(peer, expert);
  }
}

void MoePull::stage(const MoeTokens& tokens) {
  const std::size_t topk = room_.shape.topk;
  // A token is cast only once, so this rank's own go through a buffer too.
  const bool casts = room_.shape.casts();
  tokens_ = tokens;
  visits_.clear();
  copies_.reset(true, RowStores::prefetched);
  for (std::size_t token = 0; token < tokens.count; ++token) {
    for (std::size_t i = token * topk; i < (token + 1) * topk; ++i) {
      if (tokens.ids[i] < 0) continue;
      const auto [holder, expert] = homes_[tokens.ids[i]];
      Peer& peer = peers_[holder];
      std::byte* buffer = outgoing(holder, dispatches_);
      if (peer.tokens == 0 || peer.last_token != token) {
        if (holder != rank_)
          visits_.push_back({static_cast<std::uint32_t>(token), holder, peer.tokens});
        if (holder != rank_ || casts)
          copies_.add_target(buffer + parts_.tokens + peer.tokens * parts_.token_stride);
        ++peer.tokens;
        peer.last_token = token;
      }
      reinterpret_cast<Entry*>(buffer)[peer.entries++] = {static_cast<std::int32_t>(i), expert,
                                                          tokens.weights[i], peer.tokens - 1};
    }
    copies_.close(static_cast<const std::byte*>(tokens.rows) +
                  token * room_.shape.value_row_bytes());
  }
  copies_.run();
}

bool MoePull::offer(const MoeTokens& tokens, Objection objection, bool willing) {
  const int ranks = mailboxes_.size();
  ++dispatches_;
  combined_ = false;
  for (Peer& peer : peers_) peer.entries = peer.tokens = 0;
  if (willing) stage(tokens);

  // A rank tells its objection, whether it is willing, and its entries for each rank.
  auto* told = reinterpret_cast<std::uint32_t*>(mailboxes_.open(mailboxes_.capacity()));
  told[0] = static_cast<std::uint32_t>(objection);
  told[1] = willing ? 1 : 0;
  for (int peer = 0; peer < ranks; ++peer) told[2 + peer] = peers_[peer].entries;
  mailboxes_.post();
  mailboxes_.await_all();

  willing_ranks_ = 0;
  rows_at_.assign(ranks, 0);
  for (int source = 0; source < ranks; ++source) {
    const auto* heard =
        source == rank_ ? told : reinterpret_cast<const std::uint32_t*>(mailboxes_.await(source));
    uphold(static_cast<Objection>(heard[0]), source);
    willing_ranks_ += heard[1] != 0 ? 1 : 0;
    for (int holder = 0; holder < ranks; ++holder) rows_at_[holder] += heard[2 + holder];
    const std::byte* buffer = incoming(source, dispatches_);
    peers_[source].offered = {reinterpret_cast<const Entry*>(buffer), heard[2 + rank_]};
    if (heard[2 + rank_] > 0) __builtin_prefetch(buffer);
  }
  if (willing_ranks_ < ranks) return false;
  for (int holder = 0; holder < ranks; ++holder) {
    if (rows_at_[holder] > room_.rows_of[holder]) uphold(Objection::too_many_rows, holder);
  }
  return true;
}

void MoePull::take(std::byte* rows, RowOrigin* origins, std::span<std::int32_t> expert_counts) {
  std::ranges::fill(expert_counts, 0);
  for (const Peer& peer : peers_) {
    for (const Entry& entry : peer.offered) ++expert_counts[entry.expert];
  }
  std::exclusive_scan(expert_counts.begin(), expert_counts.end(), cursors_.begin(), 0);

  const MoeShape& shape = room_.shape;
  const std::size_t row_bytes = shape.dispatch_row_bytes();
  copies_.reset(false, RowStores::prefetched);
  for (int source = 0; source < mailboxes_.size(); ++source) {
    Peer& peer = peers_[source];
    const std::byte* staged = incoming(source, dispatches_) + parts_.tokens;
    const bool direct = source == rank_ && !shape.casts();
    peer.rows.clear();
    for (const Entry& entry : peer.offered) {
      const std::uint32_t row = peer.rows.emplace_back(cursors_[entry.expert]++);
      origins[row] = {source, entry.selection};
      copies_.add_target(rows + row * row_bytes);
      if (&entry != &peer.offered.back() && (&entry)[1].place == entry.place) continue;
      copies_.close(direct ? static_cast<const std::byte*>(tokens_.rows) +
                                 entry.selection / shape.topk * row_bytes
                           : staged + entry.place * parts_.token_stride);
    }
  }
  copies_.run();
}

void MoePull::add_terms(const Peer& peer, std::size_t& next, std::size_t token,
                        const std::byte* outputs) {
  const std::size_t end = (token + 1) * room_.shape.topk;
  for (; next < peer.offered.size() && std::cmp_less(peer.offered[next].selection, end); ++next) {
    sums_.add_row(outputs + peer.rows[next] * room_.shape.value_row_bytes(),
                  peer.offered[next].weight);
  }
}

void MoePull::start_combine(const std::byte* outputs, std::byte* sums) {
  ++combines_;
  combined_ = true;
  sums_.reset(RowStores::prefetched);
  for (int source = 0; source < mailboxes_.size(); ++source) {
    if (source == rank_) continue;
    const Peer& peer = peers_[source];
    std::byte* partial = outgoing(source, combines_) + parts_.partials;
    for (std::size_t next = 0; next < peer.offered.size(); partial += parts_.partial_stride) {
      add_terms(peer, next, peer.offered[next].selection / room_.shape.topk, outputs);
      sums_.close(partial, true);
    }
  }
  first_own_sum_ = sums_.size();
  sums_.run();
  mailboxes_.open();
  mailboxes_.post();

  auto visit = visits_.begin();
  for (std::size_t token = 0, next = 0; token < tokens_.count; ++token) {
    add_terms(peers_[rank_], next, token, outputs);
    for (; visit != visits_.end() && visit->token == token; ++visit) {
      sums_.add_partial(incoming(visit->peer, combines_) + parts_.partials +
                        visit->place * parts_.partial_stride);
    }
    sums_.close(sums + token * room_.shape.value_row_bytes());
  }
}

void MoePull::finish_combine() { sums_.run(first_own_sum_, sums_.size()); }

MoeTrace MoePull::trace() const {
  // Traffic is counted in rows, and a partial sum is as large as two rows of 16-bit values.
  const std::size_t size = combined_ ? sizeof(float) / size_of(room_.shape.value_dtype()) : 1;
  return {.local_rows = peers_[rank_].entries, .node_rows = visits_.size() * size};
}

}  // namespace moebench
