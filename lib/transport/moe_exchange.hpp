#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/dtype.hpp"
#include "base/mpi/mpi_ranks.hpp"
#include "base/shape.hpp"
#include "device/timer.hpp"

namespace moebench {

/// The phase in which rows move between ranks.
inline constexpr const char* comm_phase = "comm_us";

/// A shape and the sizes of one rank's buffers.
struct MoeProblem {
  MoeShape shape;
  std::size_t tokens = 0;
  /// The most tokens that any rank has.
  std::size_t most_tokens = 0;
  /// The most rows that this rank's experts get.
  std::size_t received_rows = 0;
  /// The most (token, other node) pairs that this rank sends, and that it relays for others.
  std::size_t forwarded_rows = 0;
  std::size_t relayed_rows = 0;

  std::size_t selections() const { return tokens * shape.topk; }
  /// Tokens, dispatched rows, sums and, where they need a buffer of their own, expert outputs.
  std::size_t io_bytes() const;
};

/// The rank of `node` through which `source`'s tokens enter that node.
int gateway_of(const MpiRanks& comm, int source, int node);

/// Sizes the buffers for any of `draws`, which are this rank's ids. Collective.
MoeProblem size_problem(MpiRanks& comm, const MoeShape& shape,
                        std::span<const std::vector<std::int32_t>> draws);

/// Where a dispatched row came from.
struct RowOrigin {
  std::int32_t rank;
  /// token * topk + slot
  std::int32_t selection;
  bool operator==(const RowOrigin&) const = default;
};

/// One rank's operands, in device memory.
struct MoeBuffers {
  // Filled before dispatch.
  std::byte* tokens;
  std::int32_t* ids;
  float* weights;
  // Left by dispatch, ordered by local expert, source rank, token and slot.
  std::byte* rows;
  RowOrigin* origins;
  std::int32_t* expert_counts;
  /// Filled before combine, in the order of `rows`. It is the same buffer unless those are FP8.
  std::byte* outputs;
  /// Left by combine.
  std::byte* sums;
};

/// The rows that a route moved for one rank in one leg, by how far they went.
struct RouteRows {
  std::size_t local = 0;
  std::size_t node = 0;
  std::size_t network = 0;
};

/// What a route stored at the tokens' origin before the last sum.
struct ReturnedRows {
  const std::byte* rows = nullptr;
  /// The row of each selection, or -1. Host memory.
  std::span<const std::int32_t> places;
  /// Whether a row is the weighted sum of its selections, rather than one expert's output.
  bool summed = false;
};

/// Dispatch and combine by one route. Both are collective, and work on the device's main queue.
class MoeExchange {
 public:
  virtual ~MoeExchange() = default;

  virtual const MoeBuffers& buffers() const = 0;
  virtual void dispatch(Timer& timer) = 0;
  /// Undoes the last dispatch. Peers may read `outputs` until the next dispatch has begun.
  virtual void combine(Timer& timer) = 0;

  /// Of the last dispatch; combine moves as many back.
  virtual RouteRows route_rows() const = 0;
  /// Null rows if the route stores none.
  virtual ReturnedRows returned_rows() const { return {}; }
};

/// Throws RunError if a dispatch brings more rows than the problem was sized for.
void require_room(std::size_t rows, std::size_t capacity);

}  // namespace moebench
