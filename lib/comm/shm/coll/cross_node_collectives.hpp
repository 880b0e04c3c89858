#pragma once

#include <memory>
#include <vector>

#include "base/mpi/mpi_ranks.hpp"
#include "comm/api/device.hpp"
#include "comm/mpi/collectives.hpp"
#include "comm/shm/coll/node_collectives.hpp"

namespace moebench {

/// A collective over several nodes: gather or reduce inside the node, MPI between nodes, and
/// spread inside the node.
///
/// Data is sliced into lanes, as many as the largest node has ranks. Each lane has one rank on
/// every node, so all ranks share the work; on a smaller node a rank serves several lanes.
/// All-to-alls and sendrecv have nothing to merge, and send their remote blocks directly.
class CrossNodeCollectives {
 public:
  /// A lane is worked on `piece_bytes` at a time, over all of its blocks.
  CrossNodeCollectives(const MpiRanks& comm, std::size_t piece_bytes);

  std::size_t scratch_bytes(const Collective& call, int ranks) const;

  /// Makes the lanes and the scratch memory that the call needs. Collective.
  void prepare(const Call& call);
  /// Between the `node`'s meet() and close().
  void run(const Call& call, const NodeCollectives& node, cpu::Stores stores);

 private:
  std::size_t piece_bytes(const Collective& call, int ranks) const;
  /// One piece of a lane, within each block.
  void run_piece(const Call& call, MPI_Comm lane, Extent piece);
  void reduce_piece(const Call& call, MPI_Comm lane, Extent piece);
  void gather_piece(const Call& call, MPI_Comm lane, Extent piece);
  void scatter_piece(const Call& call, MPI_Comm lane, Extent piece);
  void exchange_blocks(const Call& call);

  const std::byte* input_of(int rank) const { return node_->input_of(comm_.local_rank(rank)); }
  std::byte* output_of(int rank) const { return node_->output_of(comm_.local_rank(rank)); }
  void reduce_locally(const Call& call, std::byte* to, std::size_t offset, std::size_t bytes);
  /// Writes a result to `outputs_`, dividing it if it is an average's sum.
  void deliver(const Call& call, const std::byte* result, std::size_t bytes);
  /// Sets `counts_` and `offsets_` to `each` for every rank of a node.
  void share_by_node(std::size_t each);
  /// Sets `outputs_` to this node's outputs from `offset` on.
  void aim_at_node(std::size_t offset);

  const MpiRanks& comm_;
  std::size_t piece_bytes_;
  MpiReductions reductions_;
  std::span<const int> local_;
  /// All ranks, node by node: the order of blocks in `scratch_`.
  std::vector<int> by_node_;
  std::size_t most_lanes_ = 0;
  /// Those made so far, with ranks numbered by node; null where another rank serves the lane.
  std::vector<std::unique_ptr<MpiRanks>> lanes_;
  std::shared_ptr<comm::Device> host_ = comm::make_host_device();
  comm::Scratch scratch_{*host_};
  Messages messages_;

  const NodeCollectives* node_ = nullptr;
  int root_node_ = 0;
  cpu::Stores stores_ = cpu::Stores::cached;
  std::vector<const std::byte*> inputs_;
  std::vector<std::byte*> outputs_;
  std::vector<int> counts_;
  std::vector<int> offsets_;
};

}  // namespace moebench
