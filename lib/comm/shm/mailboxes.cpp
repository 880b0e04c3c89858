#include "comm/shm/mailboxes.hpp"

#include <algorithm>
#include <cstring>
#include <thread>

#include "base/blocks.hpp"
#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/relax.hpp"

namespace moebench {
namespace {

/// What a line holds beside its flag.
constexpr std::size_t flagged_share = 56;

/// Parts never share a 128-byte pair of lines, which some cores fetch together.
std::size_t flagged_offset(std::size_t payload_capacity) {
  return round_up(payload_capacity, 128) + 128;
}
std::size_t stride_for(std::size_t payload_capacity) {
  return flagged_offset(payload_capacity) + Mailboxes::flagged_capacity / flagged_share * 64;
}

}  // namespace

std::size_t Mailboxes::bytes_for(std::size_t payload_capacity) {
  return 2 * line + depth * stride_for(payload_capacity);
}

Mailboxes::Mailboxes(std::vector<std::byte*> boxes, int rank, std::size_t payload_capacity,
                     WaitPolicy policy, std::vector<int> names)
    : boxes_(std::move(boxes)),
      rank_(rank),
      capacity_(payload_capacity),
      flagged_at_(flagged_offset(payload_capacity)),
      stride_(stride_for(payload_capacity)),
      policy_(std::move(policy)),
      names_(std::move(names)) {}

void Mailboxes::post_flagged(std::span<const std::byte> payload) {
  open();
  lines_ = ceil_div(payload.size(), flagged_share);
  std::byte* to = boxes_[rank_] + slot_ + flagged_at_;
  for (std::size_t at = 0; at < payload.size(); at += flagged_share, to += line) {
    // Of a known length, the copy is a few instructions.
    if (at + flagged_share <= payload.size()) {
      std::memcpy(to + sizeof epoch_, &payload[at], flagged_share);
    } else {
      std::memcpy(to + sizeof epoch_, &payload[at], payload.size() - at);
    }
    word(to).store(epoch_, std::memory_order_release);
  }
  if (epoch_ < all_finished_ + depth) claim_next(flagged_at_);
}

void Mailboxes::await_flagged(int peer, std::byte* to) {
  std::size_t at = slot_ + flagged_at_;
  for (std::size_t i = 0; i < lines_; ++i) __builtin_prefetch(boxes_[peer] + at + i * line);
  for (std::size_t i = 0; i < lines_; ++i, at += line, to += flagged_share) {
    if (word(boxes_[peer] + at).load(std::memory_order_acquire) < epoch_) wait(peer, at, epoch_);
    std::memcpy(to, boxes_[peer] + at + sizeof epoch_, flagged_share);
  }
  remote_lines_ += lines_;
}

void Mailboxes::barrier() {
  if (policy_.rounds.empty()) {
    open();
    post();
    return await_all();
  }
  for (const std::vector<int>& partners : policy_.rounds) {
    open();
    post();
    for (const int partner : partners) {
      if (partner != rank_) await(partner);
    }
  }
  heard_from_all(policy_.rounds.size());
}

void Mailboxes::await_all() {
  for (int peer = 0; peer < size(); ++peer) {
    if (peer != rank_) await(peer);
  }
  heard_from_all();
}

std::uint64_t Mailboxes::wait(int peer, std::size_t offset, std::uint64_t least) const {
  const std::uint64_t spins_per_look = policy_.yield ? 16 : 1024;
  double deadline = 0;
  for (std::uint64_t spins = 1;; ++spins) {
    const std::uint64_t seen = word(boxes_[peer] + offset).load(std::memory_order_acquire);
    if (seen >= least) return seen;
    relax();
    if (spins % spins_per_look != 0) continue;
    if (policy_.progress) policy_.progress();
    if (policy_.yield) std::this_thread::yield();
    const double now = now_seconds();
    if (deadline == 0) deadline = now + policy_.timeout_seconds;
    if (now > deadline) {
      throw RunError("rank {} did not arrive within {} s; if it is only slow, raise the timeout",
                     names_[peer], policy_.timeout_seconds);
    }
  }
}

void Mailboxes::wait_for_room() {
  all_finished_ = epoch_;
  remote_lines_ += size() - 1;
  for (int peer = 0; peer < size(); ++peer) {
    all_finished_ = std::min(all_finished_, wait(peer, 0, epoch_ - depth));
  }
}

}  // namespace moebench
