#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/mpi/mpi_ranks.hpp"
#include "comm/api/moe_slot.hpp"

namespace moebench {

/// Where a selection's row lies on this node.
struct RowPlace {
  /// A local rank, or -1 if the selection is empty or belongs to another node.
  std::int32_t holder;
  std::uint32_t row;
};

/// Works out the final place of every row on a node, from a table of counts that the node shares:
/// a line for each source rank, written by whoever acts for it, with a column for each expert and
/// last the source's objection.
class NodeLayout {
 public:
  static std::size_t table_bytes(const MpiRanks& comm, const MoeShape& shape);

  NodeLayout(const MpiRanks& comm, const MoeRoom& room, std::byte* table);

  void count(int source, std::span<const std::int32_t> ids, Objection objection = Objection::none);
  /// Call once every rank of the node has counted. Gives the row counts of this rank's experts, or
  /// else an objection and its rank, alike on the whole node.
  std::pair<Objection, int> add_up(std::span<std::int32_t> expert_counts);
  /// Call after add_up(), for each source that this rank counted.
  void place(int source, std::span<const std::int32_t> ids, std::vector<RowPlace>& places);

 private:
  std::uint32_t* line(int source) const { return table_ + source * stride_; }

  const MpiRanks& comm_;
  const MoeRoom& room_;
  std::uint32_t* table_;
  std::size_t stride_;
  /// Each expert's column or -1, and each column's local rank.
  std::vector<std::int32_t> column_of_;
  std::vector<std::int32_t> holder_of_;
  /// For each source counted here, the next row in each column; empty for the others.
  std::vector<std::vector<std::uint32_t>> cursors_;
  std::vector<std::uint32_t> totals_;
  std::vector<std::uint32_t> first_rows_;
};

}  // namespace moebench
