#pragma once

#include "base/coll_op.hpp"
#include "moebench/comm.hpp"

namespace moebench {

/// The larger of a rank's input and output.
inline std::size_t whole_bytes(const Collective& call, int ranks) {
  const bool blocks = gathers(call.op) || scatters(call.op) || call.op == CollOp::alltoall;
  return call.count * size_of(call.dtype) * (blocks ? ranks : 1);
}

/// In place, these would overwrite what has yet to be sent.
constexpr bool exchanges(CollOp op) { return transposes(op) || op == CollOp::sendrecv; }

/// A collective on one rank's buffers, with its sizes in bytes.
struct Call : Collective {
  int rank = 0;
  int ranks = 1;
  /// Of `count` elements, and whole_bytes().
  std::size_t block = 0;
  std::size_t size = 0;
  /// Empty on a rank that has none.
  std::span<const std::byte> in;
  std::span<std::byte> out;
  bool in_place = false;
  /// In an alltoallv, where each block starts, and the last ends.
  std::vector<std::size_t> send_offsets;
  std::vector<std::size_t> receive_offsets;

  /// Takes the next call. Throws std::invalid_argument.
  void assign(const Collective& call, const void* input, void* output, const RouteInfo& route);

  /// This rank's block for `peer` in its input, and from `peer` in its output.
  Extent sent(int peer) const { return extent(send_offsets, peer); }
  Extent received(int peer) const { return extent(receive_offsets, peer); }
  bool has_output(int other) const { return !to_root(op) || other == root; }
  int next() const { return (rank + 1) % ranks; }
  int previous() const { return (rank + ranks - 1) % ranks; }

 private:
  Extent extent(const std::vector<std::size_t>& offsets, int peer) const {
    if (op == CollOp::alltoallv) return {offsets[peer], offsets[peer + 1] - offsets[peer]};
    return {op == CollOp::sendrecv ? 0 : peer * block, block};
  }
  std::size_t add_up(std::span<const std::size_t> counts, std::vector<std::size_t>& offsets) const;
  void set_sizes(const Collective& call);

  bool sized_ = false;
  std::size_t in_bytes_ = 0;
  std::size_t out_bytes_ = 0;
  /// From the input to the output of an in-place call, modulo 2^64.
  std::size_t in_place_shift_ = 0;
};

}  // namespace moebench
