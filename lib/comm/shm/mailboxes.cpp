#include "comm/shm/mailboxes.hpp"

#include <algorithm>
#include <thread>

#include "base/blocks.hpp"
#include "base/clock.hpp"
#include "base/error.hpp"

namespace moebench {
namespace {

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Slots never share a 128-byte pair of lines, which some cores fetch together.
std::size_t stride_for(std::size_t payload_capacity) {
  return round_up(payload_capacity, 128) + 128;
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
      stride_(stride_for(payload_capacity)),
      policy_(std::move(policy)),
      names_(std::move(names)) {}

void Mailboxes::expect_payload(std::size_t bytes) const {
  if (bytes <= line - sizeof epoch_) return;
  const std::byte* payload = boxes_[rank_] + slot_of(epoch_ + 1) + line;
  for (std::size_t at = 0; at < std::min(bytes, 16 * line); at += line) {
#if defined(__x86_64__)
    // The builtin only reads unless the whole build targets a newer CPU; on older ones this is a
    // no-op.
    asm volatile("prefetchw %0" : : "m"(payload[at]));
#else
    __builtin_prefetch(payload + at, 1);
#endif
  }
}

void Mailboxes::barrier() {
  open();
  post();
  await_all();
}

void Mailboxes::await_all() {
  for (int peer = 0; peer < size(); ++peer) {
    if (peer != rank_) await(peer);
  }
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
  for (int peer = 0; peer < size(); ++peer) {
    all_finished_ = std::min(all_finished_, wait(peer, 0, epoch_ - depth));
  }
}

}  // namespace moebench
