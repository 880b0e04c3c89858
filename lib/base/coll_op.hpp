#pragma once

#include "base/names.hpp"
#include "moebench/types.hpp"

namespace moebench {

inline constexpr auto coll_op_names = std::to_array<Name<CollOp>>({
    {CollOp::allreduce, "allreduce"},
    {CollOp::allgather, "allgather"},
    {CollOp::reduce_scatter, "reduce_scatter"},
    {CollOp::alltoall, "alltoall"},
    {CollOp::alltoallv, "alltoallv"},
    {CollOp::broadcast, "broadcast"},
    {CollOp::reduce, "reduce"},
    {CollOp::gather, "gather"},
    {CollOp::scatter, "scatter"},
    {CollOp::sendrecv, "sendrecv"},
    {CollOp::barrier, "barrier"},
    {CollOp::allreduce, "all_reduce"},
    {CollOp::allgather, "all_gather"},
    {CollOp::reduce_scatter, "reducescatter"},
    {CollOp::alltoall, "all_to_all"},
    {CollOp::alltoallv, "all_to_allv"},
    {CollOp::broadcast, "bcast"},
    {CollOp::sendrecv, "send_recv"},
});

constexpr bool reduces(CollOp op) {
  return op == CollOp::allreduce || op == CollOp::reduce_scatter || op == CollOp::reduce;
}
/// The output is a block from every rank.
constexpr bool gathers(CollOp op) { return op == CollOp::allgather || op == CollOp::gather; }
/// The input is a block for every rank.
constexpr bool scatters(CollOp op) { return op == CollOp::reduce_scatter || op == CollOp::scatter; }
constexpr bool transposes(CollOp op) { return op == CollOp::alltoall || op == CollOp::alltoallv; }
constexpr bool from_root(CollOp op) { return op == CollOp::broadcast || op == CollOp::scatter; }
constexpr bool to_root(CollOp op) { return op == CollOp::reduce || op == CollOp::gather; }

/// A part of a buffer.
struct Extent {
  std::size_t offset = 0;
  std::size_t bytes = 0;
};

/// Bus bandwidth over algorithm bandwidth, as nccl-tests defines it.
constexpr double bus_factor(CollOp op, int ranks) {
  const double others = static_cast<double>(ranks - 1) / ranks;
  if (op == CollOp::allreduce) return 2 * others;
  return gathers(op) || scatters(op) || transposes(op) ? others : 1;
}

}  // namespace moebench
