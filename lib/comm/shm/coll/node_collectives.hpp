#pragma once

#include <vector>

#include "comm/api/peer_buffers.hpp"
#include "comm/shm/coll/slices.hpp"
#include "comm/shm/coll/tree.hpp"
#include "comm/shm/coll/variants.hpp"

namespace moebench {

/// Collectives among ranks that can load and store each other's memory. Free of MPI.
///
/// All ranks reduce in the same order, and so get the same bits. 16-bit floats accumulate in FP32,
/// and are rounded once for each level.
class NodeCollectives {
 public:
  /// The mailbox payload that a node of that many ranks should have.
  static std::size_t payload_capacity(std::size_t ranks);
  /// The buffer that each of them should have besides, for Method::swap.
  static std::size_t swap_bytes(std::size_t ranks);
  /// The variant itself if it can make the call, and otherwise the nearest that can.
  static CollVariant nearest(CollVariant variant, CollOp op, std::size_t size, bool in_place,
                             std::size_t ranks);

  /// `members` are the node's ranks, as calls number them.
  NodeCollectives(Mailboxes& mailboxes, std::span<std::byte* const> swap_buffers,
                  PeerBuffers& buffers, std::span<const int> members, const Hierarchy& hierarchy,
                  ThreadPool& threads);

  /// For the calls from now on; alike on all ranks. It is nearest() for a call of this node alone,
  /// and a push for one of several nodes.
  void use(CollVariant variant) { variant_ = variant; }
  /// Grows the staging area now, if the call would.
  void make_room(const Call& call);
  /// Offers this rank's operands, and waits for nobody unless it is far ahead.
  void start(const Call& call);
  /// For a call of this node alone. When it returns, this rank's output is complete and its input
  /// may change.
  void finish(const Call& call);

  // A call of several nodes works on the members' operands between these two.
  void meet(const Call& call);
  void close(const Call& call);
  const std::byte* input_of(int member) const { return operands_.inputs[member]; }
  std::byte* output_of(int member) const { return operands_.outputs[member]; }
  /// In an all-to-all or sendrecv, copies the blocks that members have for this rank.
  void pull_blocks(const Call& call, cpu::Stores stores) const;

 private:
  int rank_of(const Call& call, int member) const {
    return call.ranks == size_ ? member : members_[member];
  }
  bool by_mailbox() const { return is_mailed(variant_.method); }
  /// Whether partial results need more room than this rank's output has.
  bool needs_scratch(const Call& call) const;
  std::size_t table_bytes(const Call& call) const;
  PeerBuffers::Notice notice_for(const Call& call);
  void start_small(const Call& call);
  void finish_small(const Call& call);
  /// Computes this rank's output from the inputs.
  void pull(const Call& call);
  void copy_block(std::byte* to, const std::byte* from, std::size_t bytes,
                  cpu::Stores stores) const;
  void write_offsets(const Call& call, std::byte* table) const;
  void read_offset(int member, const std::byte* table);

  Mailboxes& mailboxes_;
  std::span<std::byte* const> swap_buffers_;
  unsigned swaps_ = 0;
  PeerBuffers& buffers_;
  std::span<const int> members_;
  int rank_;
  int size_;
  PeerBuffers::Notice notice_;
  const Hierarchy& hierarchy_;
  ThreadedKernels kernels_;
  TreeCollectives tree_;
  SlicedCollectives sliced_;
  CollVariant variant_;
  Operands operands_;
  /// Each member's input, without its flags.
  std::vector<std::byte> flagged_;
  /// In an alltoallv, where each member keeps its block for this rank.
  std::vector<std::size_t> offsets_;
};

}  // namespace moebench
