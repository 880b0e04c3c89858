#pragma once

#include <array>

#include "comm/shm/coll/node_collectives.hpp"
#include "comm/shm/node.hpp"
#include "comm/shm/tuning.hpp"

namespace moebench {

/// Which variant makes each collective inside a node at each size, and the pieces between nodes.
class CollectiveChoices {
 public:
  /// Takes what `tuner` knows, measures the rest on `node`, and records all. `collectives` is
  /// called only if there is something to measure. Collective over all of the route's ranks.
  CollectiveChoices(const Tuner& tuner, const ShmNode& node, PeerBuffers& buffers,
                    const std::function<NodeCollectives&()>& collectives);

  CollVariant of(CollOp op, std::size_t size, bool in_place) const {
    return collective_variants[tables_[kind_of(op, in_place)].at(size)];
  }
  std::size_t piece_bytes() const { return piece_bytes_; }

 private:
  /// Calls that share a table.
  struct Kind {
    std::string_view key;
    CollOp op;
    bool in_place() const { return key.ends_with("in_place"); }
  };
  /// In the order of CollOp. An alltoallv goes as an alltoall does, which frees its place.
  static constexpr auto kinds = std::to_array<Kind>({{"allreduce", CollOp::allreduce},
                                                     {"allgather", CollOp::allgather},
                                                     {"reduce_scatter", CollOp::reduce_scatter},
                                                     {"alltoall", CollOp::alltoall},
                                                     {"allreduce_in_place", CollOp::allreduce},
                                                     {"broadcast", CollOp::broadcast},
                                                     {"reduce", CollOp::reduce},
                                                     {"gather", CollOp::gather},
                                                     {"scatter", CollOp::scatter},
                                                     {"sendrecv", CollOp::sendrecv},
                                                     {"barrier", CollOp::barrier}});
  static std::size_t kind_of(CollOp op, bool in_place) {
    if (op == CollOp::alltoallv) return static_cast<std::size_t>(CollOp::alltoall);
    return static_cast<std::size_t>(op == CollOp::allreduce && in_place ? CollOp::alltoallv : op);
  }

  class Contest;

  std::array<SizeTable, kinds.size()> tables_;
  std::size_t piece_bytes_ = 0;
};

}  // namespace moebench
