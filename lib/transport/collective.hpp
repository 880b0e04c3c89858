#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "base/coll_op.hpp"
#include "base/dtype.hpp"
#include "device/queue.hpp"

namespace moebench {

struct Extent {
  std::size_t offset = 0;
  std::size_t bytes = 0;
};

/// One collective operation, and where its operands lie in a rank's slot of memory.
///
/// In place, input and output start at the same address, except that a rank's own block of a
/// gather or scatter lies where it belongs in the whole. `sendrecv` sends to the next rank.
struct Collective {
  CollOp op = CollOp::allreduce;
  Dtype dtype = Dtype::fp32;
  Redop redop = Redop::sum;
  int root = 0;
  bool in_place = false;
  int ranks = 1;
  /// The larger of a rank's input and output, as nccl-tests counts it.
  std::size_t size_bytes = 0;

  bool operator==(const Collective&) const = default;

  /// The largest size of at most `wanted` that the operation can have; 0 if there is none.
  std::size_t fitting_size(std::size_t wanted) const;
  /// Bus bandwidth over algorithm bandwidth.
  double bus_factor() const;

  /// A rank's share of a gather or scatter, and otherwise the whole size.
  std::size_t block_bytes() const {
    return gathers(op) || scatters(op) ? size_bytes / ranks : size_bytes;
  }
  /// What `rank` sends to and gets from `peer` in an all-to-all, within its input and output. In
  /// `alltoallv` the blocks grow with (rank + peer) modulo the rank count.
  Extent block(int rank, int peer) const;

  /// Empty on a rank that has none.
  Extent input(int rank) const {
    if (from_root(op) && rank != root) return {};
    if (gathers(op)) return {in_place ? rank * block_bytes() : 0, block_bytes()};
    return {0, size_bytes};
  }
  Extent output(int rank) const {
    if (to_root(op) && rank != root) return {};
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

/// A collective with buffers for a batch of calls, on one back end.
class CollectiveRunner {
 public:
  virtual ~CollectiveRunner() = default;

  /// This rank's operands, in device memory.
  virtual std::span<std::byte> input(std::size_t slot) const = 0;
  virtual std::span<std::byte> output(std::size_t slot) const = 0;
  /// Queues the call. Collective.
  virtual void run(std::size_t slot, Queue& queue) = 0;
};

}  // namespace moebench
