#include "transport/node_collectives.hpp"

#include <algorithm>
#include <cstring>

#include "base/blocks.hpp"
#include "kernels/cpu/reduce.hpp"

namespace moebench {
namespace {

constexpr std::size_t line_bytes = 64;

/// Whether `reader`'s output depends on `writer`'s input.
bool depends(const Collective& call, int reader, int writer) {
  if (from_root(call.op)) return writer == call.root;
  if (to_root(call.op)) return reader == call.root;
  return call.op != CollOp::sendrecv || (writer + 1) % call.ranks == reader;
}

void copy_block(std::byte* to, const std::byte* from, std::size_t bytes, cpu::Stores stores) {
  if (to == from) return;
  if (bytes > 4096) return cpu::copy(to, from, bytes, stores);
  std::memcpy(to, from, bytes);
}

std::size_t offset_table_bytes(const Collective& call) {
  return call.op == CollOp::alltoallv ? call.ranks * sizeof(std::size_t) : 0;
}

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

NodeCollectives::NodeCollectives(Mailboxes& mailboxes, std::vector<std::byte*> segments)
    : mailboxes_(mailboxes),
      segments_(std::move(segments)),
      rank_(mailboxes.rank()),
      size_(mailboxes.size()),
      inputs_(size_),
      offsets_(size_),
      blocks_(size_) {}

void NodeCollectives::run(const Collective& call, SlotAddress at, cpu::Stores stores) {
  if (call.op == CollOp::barrier) return mailboxes_.barrier();
  if ((transposes(call.op) || scatters(call.op)) && call != divided_) {
    divided_ = call;
    for (int peer = 0; peer < size_; ++peer) blocks_[peer] = call.block(rank_, peer);
  }
  const std::size_t table_bytes = offset_table_bytes(call);
  if (table_bytes + call.input(call.root).bytes <= mailboxes_.capacity()) {
    return run_small(call, segments_[rank_] + at.slot, table_bytes);
  }
  run_large(call, at, stores);
}

void NodeCollectives::run_small(const Collective& call, std::byte* slot, std::size_t table_bytes) {
  const Extent input = call.input(rank_);
  std::byte* payload = mailboxes_.open(table_bytes + call.input(call.root).bytes);
  if (input.bytes > 0 && !(to_root(call.op) && rank_ == call.root)) {
    if (table_bytes > 0) write_offsets(payload);
    stage(call, slot + input.offset, payload + table_bytes);
    mailboxes_.post();
    mailboxes_.expect_payload(table_bytes + input.bytes);
  }
  const Extent output = call.output(rank_);
  if (output.bytes == 0) return;
  for (int peer = 0; peer < size_; ++peer) {
    if (peer == rank_ || !depends(call, rank_, peer)) continue;
    const std::byte* theirs = mailboxes_.await(peer);
    if (table_bytes > 0) read_offset(peer, theirs);
    inputs_[peer] = theirs + table_bytes;
  }
  inputs_[rank_] = slot + input.offset;
  pull(call, slot + output.offset, cpu::Stores::cached);
}

void NodeCollectives::run_large(const Collective& call, SlotAddress at, cpu::Stores stores) {
  const auto input_of = [&](int rank) {
    return segments_[rank] + at.slot + call.input(rank).offset;
  };
  const auto output_of = [&](int rank) {
    return segments_[rank] + at.slot + call.output(rank).offset;
  };
  if (needs_staging(call)) stage(call, input_of(rank_), segments_[rank_] + at.staging);
  const std::size_t table_bytes = offset_table_bytes(call);
  std::byte* table = mailboxes_.open(table_bytes);
  if (table_bytes > 0) write_offsets(table);
  mailboxes_.post();
  for (int peer = 0; peer < size_; ++peer) {
    const bool staged = needs_staging(call) && peer != rank_;
    inputs_[peer] = staged ? segments_[peer] + at.staging : input_of(peer);
    if (peer == rank_) continue;
    const std::byte* theirs = mailboxes_.await(peer);
    if (table_bytes > 0) read_offset(peer, theirs);
  }

  // The outputs of all ranks that have one, from `offset` on, except where `source` already is.
  const auto aim_at_all = [&](std::size_t offset, const std::byte* source) {
    outputs_.clear();
    for (int step = 0; step < size_; ++step) {
      const int peer = (rank_ + step) % size_;
      if (call.output(peer).bytes > 0 && output_of(peer) + offset != source) {
        outputs_.push_back(output_of(peer) + offset);
      }
    }
    // A cached store must first take the line from its owner, which between dies costs more than
    // streaming it to memory.
    if (stores == cpu::Stores::cached && !outputs_.empty()) {
      const bool own_first =
          call.output(rank_).bytes > 0 && outputs_[0] == output_of(rank_) + offset;
      stores = own_first ? cpu::Stores::streaming_to_others : cpu::Stores::streaming;
    }
  };
  const Extent slice = slice_of(call.size_bytes, rank_, size_);
  if (call.op == CollOp::allreduce || call.op == CollOp::reduce) {
    for (const std::byte*& input : inputs_) input += slice.offset;
    aim_at_all(slice.offset, nullptr);
    cpu::reduce(outputs_, inputs_, slice.bytes / size_of(call.dtype),
                {call.dtype, call.redop, size_}, stores);
  } else if (call.op == CollOp::broadcast) {
    aim_at_all(slice.offset, inputs_[call.root] + slice.offset);
    cpu::copy_to_all(outputs_, inputs_[call.root] + slice.offset, slice.bytes, stores);
  } else if (gathers(call.op)) {
    aim_at_all(rank_ * call.block_bytes(), inputs_[rank_]);
    cpu::copy_to_all(outputs_, inputs_[rank_], call.block_bytes(), stores);
  } else {
    pull(call, output_of(rank_), stores);
  }
  if (stores != cpu::Stores::cached) cpu::finish_streaming();
  mailboxes_.barrier();
}

void NodeCollectives::pull(const Collective& call, std::byte* out, cpu::Stores stores) {
  const std::size_t block = call.block_bytes();
  const std::size_t mine = scatters(call.op) ? rank_ * block : 0;
  if (reduces(call.op)) {
    for (const std::byte*& input : inputs_) input += mine;
    return cpu::reduce({&out, 1}, inputs_, block / size_of(call.dtype),
                       {call.dtype, call.redop, size_}, stores);
  }
  if (from_root(call.op)) return copy_block(out, inputs_[call.root] + mine, block, stores);
  if (call.op == CollOp::sendrecv)
    return copy_block(out, inputs_[(rank_ + size_ - 1) % size_], block, stores);
  // Each rank starts with a different peer, so that no memory is read by all at once.
  for (int step = 0; step < size_; ++step) {
    const int peer = (rank_ + step) % size_;
    if (gathers(call.op)) {
      copy_block(out + peer * block, inputs_[peer], block, stores);
      continue;
    }
    const Extent part = blocks_[peer];
    const std::size_t from = peer == rank_                  ? part.offset
                             : call.op == CollOp::alltoallv ? offsets_[peer]
                                                            : rank_ * part.bytes;
    copy_block(out + part.offset, inputs_[peer] + from, part.bytes, stores);
  }
}

/// Copies the input, less the block that only this rank reads.
void NodeCollectives::stage(const Collective& call, const std::byte* in, std::byte* to) const {
  const std::size_t bytes = call.input(rank_).bytes;
  if (bytes <= line_bytes || !(transposes(call.op) || scatters(call.op))) {
    std::memcpy(to, in, bytes);
    return;
  }
  const Extent own = blocks_[rank_];
  const std::size_t end = own.offset + own.bytes;
  std::memcpy(to, in, own.offset);
  std::memcpy(to + end, in + end, bytes - end);
}

// As with MPI_Alltoallv, a rank is taken to know only its own offsets.
void NodeCollectives::write_offsets(std::byte* table) const {
  for (int peer = 0; peer < size_; ++peer) {
    const std::size_t offset = blocks_[peer].offset;
    std::memcpy(table + peer * sizeof offset, &offset, sizeof offset);
  }
}

void NodeCollectives::read_offset(int peer, const std::byte* table) {
  std::memcpy(&offsets_[peer], table + rank_ * sizeof(std::size_t), sizeof(std::size_t));
}

}  // namespace moebench
