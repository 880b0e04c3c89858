#include "comm/shm/coll/node_collectives.hpp"

#include <algorithm>
#include <cstring>

#include "base/blocks.hpp"
#include "kernels/cpu/reduce.hpp"

namespace moebench {
namespace {

constexpr std::size_t line_bytes = 64;

/// Whether `reader`'s output depends on `writer`'s input.
bool depends(const Call& call, int reader, int writer) {
  if (from_root(call.op)) return writer == call.root;
  if (to_root(call.op)) return reader == call.root;
  return call.op != CollOp::sendrecv || (writer + 1) % call.ranks == reader;
}

/// Copies the input, less a block that only this rank reads if it `keeps_own`.
void stage(const Call& call, std::byte* to, bool keeps_own) {
  const std::byte* in = call.in.data();
  if (call.in.size() <= line_bytes || !keeps_own) {
    std::memcpy(to, in, call.in.size());
    return;
  }
  const Extent own = call.sent(call.rank);
  const std::size_t end = own.offset + own.bytes;
  std::memcpy(to, in, own.offset);
  std::memcpy(to + end, in + end, call.in.size() - end);
}

/// The largest input of any rank.
std::size_t most_input(const Call& call) { return gathers(call.op) ? call.block : call.size; }

/// The largest input that goes through a mailbox.
constexpr std::size_t most_mailed_bytes = 12288;

}  // namespace

std::size_t NodeCollectives::payload_capacity(std::size_t ranks) {
  return most_mailed_bytes + ranks * sizeof(std::size_t);
}

std::size_t NodeCollectives::swap_bytes(std::size_t ranks) {
  return ranks == 2 ? 4 * most_mailed_bytes : 0;
}

CollVariant NodeCollectives::nearest(CollVariant variant, CollOp op, std::size_t size,
                                     bool in_place, std::size_t ranks) {
  auto& [method, stores] = variant;
  if (op == CollOp::barrier) return {method == Method::mailbox ? method : Method::tree};
  if (method == Method::flagged || method == Method::swap) {
    const std::size_t most =
        method == Method::swap ? swap_bytes(ranks) : Mailboxes::flagged_capacity;
    // What fits beside one flag needs neither, and both need all ranks to send alike.
    if (size < line_bytes || size > most || from_root(op) || to_root(op) || op == CollOp::alltoallv)
      method = Method::mailbox;
  }
  if (method == Method::tree && (size > most_mailed_bytes || !(reduces(op) || gathers(op))))
    method = Method::mailbox;
  if (method == Method::mailbox && size > most_mailed_bytes * (gathers(op) ? ranks : 1))
    method = Method::push;
  if (method == Method::levels && !reduces(op) && op != CollOp::allgather &&
      op != CollOp::broadcast)
    method = Method::push;
  // No part of these outputs is of use to a second rank, so slices would save nothing.
  if (method == Method::push && (exchanges(op) || scatters(op))) method = Method::pull;
  // It would overwrite an input that others are still reading.
  if (method == Method::pull && op == CollOp::allreduce && in_place) method = Method::push;
  if (method == Method::pull && stores != cpu::Stores::streaming) stores = cpu::Stores::cached;
  return variant;
}

NodeCollectives::NodeCollectives(Mailboxes& mailboxes, std::span<std::byte* const> swap_buffers,
                                 PeerBuffers& buffers, std::span<const int> members,
                                 const Hierarchy& hierarchy, ThreadPool& threads)
    : mailboxes_(mailboxes),
      swap_buffers_(swap_buffers),
      buffers_(buffers),
      members_(members),
      rank_(mailboxes.rank()),
      size_(mailboxes.size()),
      hierarchy_(hierarchy),
      kernels_(threads),
      tree_(mailboxes, hierarchy.tree),
      sliced_(mailboxes, threads),
      operands_{std::vector<const std::byte*>(size_), std::vector<std::byte*>(size_)},
      flagged_(size_ * Mailboxes::flagged_capacity),
      offsets_(size_) {}

std::size_t NodeCollectives::table_bytes(const Call& call) const {
  return call.op == CollOp::alltoallv ? size_ * sizeof(std::size_t) : 0;
}

bool NodeCollectives::needs_scratch(const Call& call) const {
  return variant_.method == Method::levels && call.out.size() < call.size;
}

PeerBuffers::Notice NodeCollectives::notice_for(const Call& call) {
  if (needs_scratch(call)) return buffers_.give_notice_with_scratch(call, call.size);
  return buffers_.give_notice(call, call.in_place && exchanges(call.op),
                              variant_.method != Method::pull && !exchanges(call.op));
}

void NodeCollectives::make_room(const Call& call) {
  if (by_mailbox()) return;
  bool cramped = notice_for(call).cramped;
  std::memcpy(mailboxes_.open(sizeof cramped), &cramped, sizeof cramped);
  mailboxes_.post();
  for (int member = 0; member < size_; ++member)
    cramped = *mailboxes_.await(member) != std::byte{} || cramped;
  if (cramped) buffers_.grow();
}

void NodeCollectives::start(const Call& call) {
  if (variant_.method == Method::tree) return tree_.start(call);
  if (by_mailbox()) return start_small(call);
  notice_ = notice_for(call);
  if (std::byte* staged = buffers_.staged_input()) stage(call, staged, transposes(call.op));
  std::byte* payload = mailboxes_.open(sizeof notice_ + table_bytes(call));
  std::memcpy(payload, &notice_, sizeof notice_);
  if (table_bytes(call) > 0) write_offsets(call, payload + sizeof notice_);
  mailboxes_.post();
}

void NodeCollectives::start_small(const Call& call) {
  if (variant_.method == Method::flagged) return mailboxes_.post_flagged(call.in);
  const std::size_t table = table_bytes(call);
  const bool swaps = variant_.method == Method::swap;
  std::byte* payload = mailboxes_.open(swaps ? 0 : table + most_input(call));
  if (swaps) payload = swap_buffers_[(rank_ + ++swaps_) % 2];
  if (call.rank == call.root ? to_root(call.op) : from_root(call.op)) return;
  if (table > 0) write_offsets(call, payload);
  if (!call.in.empty()) stage(call, payload + table, transposes(call.op) || scatters(call.op));
  mailboxes_.post(!from_root(call.op) && !to_root(call.op));
}

void NodeCollectives::finish(const Call& call) {
  if (variant_.method == Method::tree) return tree_.finish(call);
  if (by_mailbox()) return finish_small(call);
  meet(call);
  if (variant_.method != Method::pull) {
    sliced_.run(call, operands_,
                variant_.method == Method::levels ? hierarchy_.by_domain : hierarchy_.flat,
                variant_.stores);
  } else if (!call.out.empty()) {
    pull(call);
  }
  close(call);
}

void NodeCollectives::finish_small(const Call& call) {
  if (!call.has_output(rank_)) return;
  const std::size_t table = table_bytes(call);
  for (int peer = 0; peer < size_; ++peer) {
    if (peer == rank_ || !depends(call, rank_, peer)) continue;
    if (variant_.method == Method::flagged) {
      std::byte* copy = &flagged_[peer * Mailboxes::flagged_capacity];
      mailboxes_.await_flagged(peer, copy);
      operands_.inputs[peer] = copy;
      continue;
    }
    const std::byte* theirs = mailboxes_.await(peer);
    if (variant_.method == Method::swap) theirs = swap_buffers_[(peer + swaps_) % 2];
    if (table > 0) read_offset(peer, theirs);
    operands_.inputs[peer] = theirs + table;
  }
  operands_.inputs[rank_] = call.in.data();
  if (!from_root(call.op) && (call.op != CollOp::sendrecv || size_ == 2))
    mailboxes_.heard_from_all();
  if (!call.out.empty()) pull(call);
}

void NodeCollectives::meet(const Call& call) {
  bool cramped = false;
  for (int member = 0; member < size_; ++member) {
    PeerBuffers::Notice notice = notice_;
    if (member != rank_) {
      const std::byte* theirs = mailboxes_.await(member);
      std::memcpy(&notice, theirs, sizeof notice);
      if (table_bytes(call) > 0) read_offset(member, theirs + sizeof notice);
    }
    operands_.inputs[member] = buffers_.address(member, notice.input);
    operands_.outputs[member] = buffers_.address(member, notice.output);
    cramped = cramped || notice.cramped;
  }
  if (!cramped) return;
  buffers_.grow();
  start(call);
  meet(call);
}

void NodeCollectives::close(const Call& call) {
  if (variant_.stores != cpu::Stores::cached) cpu::finish_streaming();
  mailboxes_.barrier();
  if (const std::byte* staged = buffers_.staged_output()) {
    const std::size_t first = needs_scratch(call) && scatters(call.op) ? rank_ * call.block : 0;
    std::copy_n(staged + first, call.out.size(), call.out.data());
  }
}

void NodeCollectives::pull(const Call& call) {
  const cpu::Stores stores = variant_.stores;
  if (exchanges(call.op)) return pull_blocks(call, stores);
  std::byte* out = call.out.data();
  const std::size_t mine = scatters(call.op) ? rank_ * call.block : 0;
  if (reduces(call.op)) {
    for (const std::byte*& input : operands_.inputs) input += mine;
    if (by_mailbox())
      return cpu::reduce({&out, 1}, operands_.inputs, call.count, {call.dtype, call.redop, size_},
                         stores);
    return kernels_.reduce({&out, 1}, operands_.inputs, call.block, {call.dtype, call.redop, size_},
                           stores);
  }
  if (from_root(call.op))
    return copy_block(out, operands_.inputs[call.root] + mine, call.block, stores);
  for (int peer = 0; peer < size_; ++peer)
    copy_block(out + peer * call.block, operands_.inputs[peer], call.block, stores);
}

void NodeCollectives::pull_blocks(const Call& call, cpu::Stores stores) const {
  // Each rank starts with a different member, so that no memory is read by all at once.
  for (int step = 0, member = rank_; step < size_;
       ++step, member = member + 1 < size_ ? member + 1 : 0) {
    const int peer = rank_of(call, member);
    if (call.op == CollOp::sendrecv && peer != call.previous()) continue;
    const Extent block = call.received(peer);
    if (block.bytes == 0) continue;
    const bool listed = call.op == CollOp::alltoallv && member != rank_;
    const std::byte* input = member == rank_ ? call.in.data() : operands_.inputs[member];
    copy_block(call.out.data() + block.offset,
               input + (listed ? offsets_[member] : call.sent(call.rank).offset), block.bytes,
               stores);
  }
}

void NodeCollectives::copy_block(std::byte* to, const std::byte* from, std::size_t bytes,
                                 cpu::Stores stores) const {
  if (to == from) return;
  if (stores != cpu::Stores::cached || bytes > most_mailed_bytes)
    return kernels_.copy({&to, 1}, from, bytes, stores);
  std::memcpy(to, from, bytes);
}

// As with MPI_Alltoallv, a rank is taken to know only its own offsets.
void NodeCollectives::write_offsets(const Call& call, std::byte* table) const {
  for (int member = 0; member < size_; ++member) {
    const std::size_t offset = call.sent(rank_of(call, member)).offset;
    std::memcpy(table + member * sizeof offset, &offset, sizeof offset);
  }
}

void NodeCollectives::read_offset(int member, const std::byte* table) {
  std::memcpy(&offsets_[member], table + rank_ * sizeof(std::size_t), sizeof(std::size_t));
}

}  // namespace moebench
