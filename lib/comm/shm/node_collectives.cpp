#include "comm/shm/node_collectives.hpp"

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

void copy_block(std::byte* to, const std::byte* from, std::size_t bytes, cpu::Stores stores) {
  if (to == from) return;
  if (bytes > 4096) return cpu::copy(to, from, bytes, stores);
  std::memcpy(to, from, bytes);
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

/// Whether a node shares the work in slices, and so writes to other ranks' outputs.
bool is_sliced(CollOp op) { return !exchanges(op) && !scatters(op); }

}  // namespace

Extent slice_of(std::size_t bytes, std::size_t index, std::size_t count) {
  const Blocks lines(ceil_div(bytes, line_bytes), count);
  const std::size_t first = std::min(bytes, lines.first(index) * line_bytes);
  return {first, std::min(bytes - first, lines.size(index) * line_bytes)};
}

std::size_t NodeCollectives::payload_capacity(std::size_t ranks) {
  // Every rank reads every copy, so the break-even size falls as the node grows.
  return std::clamp<std::size_t>(8192 / ranks, 256, 4096) + ranks * sizeof(std::size_t);
}

NodeCollectives::NodeCollectives(Mailboxes& mailboxes, PeerBuffers& buffers,
                                 std::span<const int> members)
    : mailboxes_(mailboxes),
      buffers_(buffers),
      members_(members),
      rank_(mailboxes.rank()),
      size_(mailboxes.size()),
      inputs_(size_),
      outputs_(size_),
      offsets_(size_) {}

std::size_t NodeCollectives::table_bytes(const Call& call) const {
  return call.op == CollOp::alltoallv ? size_ * sizeof(std::size_t) : 0;
}

bool NodeCollectives::is_small(const Call& call) const {
  return call.ranks == size_ && table_bytes(call) + most_input(call) <= mailboxes_.capacity();
}

PeerBuffers::Notice NodeCollectives::notice_for(const Call& call) {
  return buffers_.give_notice(call, call.in_place && exchanges(call.op),
                              call.ranks == size_ ? is_sliced(call.op) : !exchanges(call.op));
}

void NodeCollectives::make_room(const Call& call) {
  if (is_small(call)) return;
  bool cramped = notice_for(call).cramped;
  std::memcpy(mailboxes_.open(sizeof cramped), &cramped, sizeof cramped);
  mailboxes_.post();
  for (int member = 0; member < size_; ++member)
    cramped = *mailboxes_.await(member) != std::byte{} || cramped;
  if (cramped) buffers_.grow();
}

void NodeCollectives::start(const Call& call) {
  if (is_small(call)) return start_small(call);
  notice_ = notice_for(call);
  if (std::byte* staged = buffers_.staged_input()) stage(call, staged, transposes(call.op));
  std::byte* payload = mailboxes_.open(sizeof notice_ + table_bytes(call));
  std::memcpy(payload, &notice_, sizeof notice_);
  if (table_bytes(call) > 0) write_offsets(call, payload + sizeof notice_);
  mailboxes_.post();
}

void NodeCollectives::start_small(const Call& call) {
  const std::size_t table = table_bytes(call);
  std::byte* payload = mailboxes_.open(table + most_input(call));
  if (call.rank == call.root ? to_root(call.op) : from_root(call.op)) return;
  if (table > 0) write_offsets(call, payload);
  if (!call.in.empty()) stage(call, payload + table, transposes(call.op) || scatters(call.op));
  mailboxes_.post();
  mailboxes_.expect_payload(table + call.in.size());
}

void NodeCollectives::finish(const Call& call, cpu::Stores stores) {
  if (is_small(call)) return finish_small(call);
  meet(call);
  is_sliced(call.op) ? work_in_slices(call, stores) : pull(call, stores);
  close(call, stores);
}

void NodeCollectives::finish_small(const Call& call) {
  if (!call.has_output(rank_)) return;
  const std::size_t table = table_bytes(call);
  for (int peer = 0; peer < size_; ++peer) {
    if (peer == rank_ || !depends(call, rank_, peer)) continue;
    const std::byte* theirs = mailboxes_.await(peer);
    if (table > 0) read_offset(peer, theirs);
    inputs_[peer] = theirs + table;
  }
  inputs_[rank_] = call.in.data();
  if (!call.out.empty()) pull(call, cpu::Stores::cached);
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
    inputs_[member] = buffers_.address(member, notice.input);
    outputs_[member] = buffers_.address(member, notice.output);
    cramped = cramped || notice.cramped;
  }
  if (!cramped) return;
  buffers_.grow();
  start(call);
  meet(call);
}

void NodeCollectives::close(const Call& call, cpu::Stores stores) {
  if (stores != cpu::Stores::cached) cpu::finish_streaming();
  mailboxes_.barrier();
  if (const std::byte* staged = buffers_.staged_output())
    std::memcpy(call.out.data(), staged, call.out.size());
}

void NodeCollectives::work_in_slices(const Call& call, cpu::Stores& stores) {
  // The outputs of all ranks that have one, from `offset` on, except where `source` already is.
  const auto aim_at_all = [&](std::size_t offset, const std::byte* source) {
    targets_.clear();
    for (int step = 0; step < size_; ++step) {
      std::byte* output = outputs_[(rank_ + step) % size_];
      if (output != nullptr && output + offset != source) targets_.push_back(output + offset);
    }
    // A cached store must first take the line from its owner, which between dies costs more than
    // streaming it to memory.
    if (stores == cpu::Stores::cached && !targets_.empty()) {
      const bool own_first = outputs_[rank_] != nullptr && targets_[0] == outputs_[rank_] + offset;
      stores = own_first ? cpu::Stores::streaming_to_others : cpu::Stores::streaming;
    }
  };
  const Extent slice = slice_of(call.size, rank_, size_);
  if (reduces(call.op)) {
    for (const std::byte*& input : inputs_) input += slice.offset;
    aim_at_all(slice.offset, nullptr);
    cpu::reduce(targets_, inputs_, slice.bytes / size_of(call.dtype),
                {call.dtype, call.redop, size_}, stores);
  } else if (call.op == CollOp::broadcast) {
    aim_at_all(slice.offset, inputs_[call.root] + slice.offset);
    cpu::copy_to_all(targets_, inputs_[call.root] + slice.offset, slice.bytes, stores);
  } else {
    aim_at_all(rank_ * call.block, inputs_[rank_]);
    cpu::copy_to_all(targets_, inputs_[rank_], call.block, stores);
  }
}

void NodeCollectives::pull(const Call& call, cpu::Stores stores) {
  if (exchanges(call.op)) return pull_blocks(call, stores);
  std::byte* out = call.out.data();
  const std::size_t mine = scatters(call.op) ? rank_ * call.block : 0;
  if (reduces(call.op)) {
    for (const std::byte*& input : inputs_) input += mine;
    return cpu::reduce({&out, 1}, inputs_, call.count, {call.dtype, call.redop, size_}, stores);
  }
  if (from_root(call.op)) return copy_block(out, inputs_[call.root] + mine, call.block, stores);
  for (int peer = 0; peer < size_; ++peer)
    copy_block(out + peer * call.block, inputs_[peer], call.block, stores);
}

void NodeCollectives::pull_blocks(const Call& call, cpu::Stores stores) const {
  // Each rank starts with a different member, so that no memory is read by all at once.
  for (int step = 0, member = rank_; step < size_;
       ++step, member = member + 1 < size_ ? member + 1 : 0) {
    const int peer = members_[member];
    if (call.op == CollOp::sendrecv && peer != call.previous()) continue;
    const Extent block = call.received(peer);
    if (block.bytes == 0) continue;
    const bool listed = call.op == CollOp::alltoallv && member != rank_;
    const std::byte* input = member == rank_ ? call.in.data() : inputs_[member];
    copy_block(call.out.data() + block.offset,
               input + (listed ? offsets_[member] : call.sent(call.rank).offset), block.bytes,
               stores);
  }
}

// As with MPI_Alltoallv, a rank is taken to know only its own offsets.
void NodeCollectives::write_offsets(const Call& call, std::byte* table) const {
  for (int member = 0; member < size_; ++member) {
    const std::size_t offset = call.sent(members_[member]).offset;
    std::memcpy(table + member * sizeof offset, &offset, sizeof offset);
  }
}

void NodeCollectives::read_offset(int member, const std::byte* table) {
  std::memcpy(&offsets_[member], table + rank_ * sizeof(std::size_t), sizeof(std::size_t));
}

}  // namespace moebench
