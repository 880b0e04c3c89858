#pragma once

#include <vector>

#include "comm/api/peer_buffers.hpp"
#include "comm/shm/mailboxes.hpp"
#include "kernels/cpu/copy.hpp"

namespace moebench {

/// A rank's share of `bytes`, in whole cache lines so that no two ranks write the same one.
Extent slice_of(std::size_t bytes, std::size_t index, std::size_t count);

/// Collectives among ranks that can load and store each other's memory. Free of MPI.
///
/// A small input is copied into the mailbox, beside its flag if it fits there, and every rank
/// computes its own result from those copies: one signal, and no second wait. A large one is read
/// where it lies between two barriers, with the work sliced among the ranks. Reductions always go
/// in rank order, so all ranks get the same bits, and 16-bit floats accumulate in FP32.
class NodeCollectives {
 public:
  /// The mailbox payload that a node of that many ranks should have.
  static std::size_t payload_capacity(std::size_t ranks);

  /// `members` are the node's ranks, as calls number them.
  NodeCollectives(Mailboxes& mailboxes, PeerBuffers& buffers, std::span<const int> members);

  /// Grows the staging area now, if the call would.
  void make_room(const Call& call);
  /// Offers this rank's operands, and waits for nobody unless it is far ahead.
  void start(const Call& call);
  /// For a call of this node alone. When it returns, this rank's output is complete and its input
  /// may change.
  void finish(const Call& call, cpu::Stores stores);

  // A call of several nodes works on the members' operands between these two.
  void meet(const Call& call);
  void close(const Call& call, cpu::Stores stores);
  const std::byte* input_of(int member) const { return inputs_[member]; }
  std::byte* output_of(int member) const { return outputs_[member]; }
  /// In an all-to-all or sendrecv, copies the blocks that members have for this rank.
  void pull_blocks(const Call& call, cpu::Stores stores) const;

 private:
  bool is_small(const Call& call) const;
  std::size_t table_bytes(const Call& call) const;
  PeerBuffers::Notice notice_for(const Call& call);
  void start_small(const Call& call);
  void finish_small(const Call& call);
  void work_in_slices(const Call& call, cpu::Stores& stores);
  /// Computes this rank's output from `inputs_`.
  void pull(const Call& call, cpu::Stores stores);
  void write_offsets(const Call& call, std::byte* table) const;
  void read_offset(int member, const std::byte* table);

  Mailboxes& mailboxes_;
  PeerBuffers& buffers_;
  std::span<const int> members_;
  int rank_;
  int size_;
  PeerBuffers::Notice notice_;
  std::vector<const std::byte*> inputs_;
  std::vector<std::byte*> outputs_;
  std::vector<std::byte*> targets_;
  /// In an alltoallv, where each member keeps its block for this rank.
  std::vector<std::size_t> offsets_;
};

}  // namespace moebench
