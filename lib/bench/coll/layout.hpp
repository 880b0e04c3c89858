#pragma once

#include <cstddef>
#include <functional>

#include "base/coll_op.hpp"
#include "base/dtype.hpp"
#include "moebench/comm.hpp"

namespace moebench {

/// The bytes that one rank sends to another in an alltoallv, in whole elements.
using CollTraffic = std::function<std::size_t(int from, int to)>;

/// One collective operation, and where its operands lie in a rank's slot of memory.
struct CollLayout {
  CollOp op = CollOp::allreduce;
  Dtype dtype = Dtype::fp32;
  Redop redop = Redop::sum;
  int root = 0;
  bool in_place = false;
  int ranks = 1;
  /// The larger of a rank's input and output, as nccl-tests counts it.
  std::size_t size_bytes = 0;
  /// If set, it replaces the blocks of an alltoallv. The size is then the most that a rank sends or
  /// receives, and the call cannot be in place.
  CollTraffic traffic;

  /// As the library takes it, and the counts of an alltoallv: those that a rank sends, or else
  /// those that it receives.
  Collective call() const;
  std::vector<std::size_t> counts(int rank, bool received = false) const;
  /// What one rank sends to another in an all-to-all or a scatter, or gives to a gather.
  std::size_t bytes_between(int from, int to) const {
    return traffic ? traffic(from, to) : block(from, to).bytes;
  }

  /// The largest size of at most `wanted` that the operation can have; 0 if there is none.
  std::size_t fitting_size(std::size_t wanted) const;

  /// A rank's share of a gather or scatter, and otherwise the whole size.
  std::size_t block_bytes() const {
    return gathers(op) || scatters(op) ? size_bytes / ranks : size_bytes;
  }
  /// Without `traffic`, what `rank` sends to and gets from `peer` in an all-to-all, within its
  /// input and output. In `alltoallv` the blocks grow with (rank + peer) modulo the rank count.
  Extent block(int rank, int peer) const;

  /// Empty on a rank that has none.
  Extent input(int rank) const {
    if (from_root(op) && rank != root) return {};
    if (gathers(op)) return {in_place ? rank * block_bytes() : 0, block_bytes()};
    return {0, size_bytes};
  }
  Extent output(int rank) const {
    if (to_root(op) && rank != root) return {output_start(), 0};
    if (scatters(op)) return {in_place ? rank * block_bytes() : output_start(), block_bytes()};
    return {output_start(), size_bytes};
  }
  /// A multiple of a cache line.
  std::size_t slot_bytes() const {
    return output_start() + lines(scatters(op) && !in_place ? block_bytes() : size_bytes);
  }

 private:
  static std::size_t lines(std::size_t bytes) { return (bytes + 63) / 64 * 64; }
  std::size_t output_start() const {
    return in_place ? 0 : lines(gathers(op) ? block_bytes() : size_bytes);
  }
};

}  // namespace moebench
