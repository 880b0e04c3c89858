#pragma once

#include <memory>
#include <vector>

#include "transport/mpi_reduction.hpp"
#include "transport/node_collectives.hpp"
#include "transport/shared_window.hpp"

namespace moebench {

/// A collective over several nodes: gather or reduce inside the node, MPI between nodes, and
/// spread inside the node.
///
/// Data is sliced into lanes, as many as the largest node has ranks. Each lane has one rank on
/// every node, so all ranks share the work; on a smaller node a rank serves several lanes.
/// All-to-alls and sendrecv have nothing to merge, and send their remote blocks directly.
class CrossNodeCollectives {
 public:
  static std::size_t scratch_bytes(const Collective& call);

  /// Collective.
  CrossNodeCollectives(const MpiRanks& comm, SharedWindow& window, const Collective& call);

  void run(SlotAddress at, cpu::Stores stores);

 private:
  struct Lane {
    Extent slice;
    /// Its ranks are numbered by node.
    std::unique_ptr<MpiRanks> comm;
  };

  /// One piece of a lane, within each block.
  void run_piece(MPI_Comm lane, Extent piece);
  void reduce_piece(MPI_Comm lane, Extent piece);
  void gather_piece(MPI_Comm lane, Extent piece);
  void scatter_piece(MPI_Comm lane, Extent piece);
  void exchange_blocks();

  std::byte* input_of(int rank) const;
  std::byte* output_of(int rank) const;
  void reduce_locally(std::byte* to, std::size_t offset, std::size_t bytes);
  /// Writes a result to `outputs_`, dividing it if it is an average's sum.
  void deliver(const std::byte* result, std::size_t bytes);
  /// Sets `counts_` and `offsets_` to `each` for every rank of a node.
  void share_by_node(std::size_t each);
  /// Sets `outputs_` to this node's outputs from `offset` on.
  void aim_at_node(std::size_t offset);

  const MpiRanks& comm_;
  SharedWindow& window_;
  Collective call_;
  MpiReduction reduction_;
  std::span<const int> local_;
  int root_node_;
  /// All ranks, node by node: the order of blocks in `scratch_`.
  std::vector<int> by_node_;
  std::vector<Lane> lanes_;
  Buffer scratch_;
  Messages messages_;
  SlotAddress at_;
  cpu::Stores stores_ = cpu::Stores::cached;
  std::vector<const std::byte*> inputs_;
  std::vector<std::byte*> outputs_;
  std::vector<int> counts_;
  std::vector<int> offsets_;
};

}  // namespace moebench
