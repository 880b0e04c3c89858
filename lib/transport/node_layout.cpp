#include "transport/node_layout.hpp"

#include <algorithm>

#include "device/host_memory.hpp"
#include "transport/moe_exchange.hpp"

namespace moebench {
namespace {

/// Lines do not share cache lines, since different ranks write them.
std::size_t stride_of(const MpiRanks& comm, const MoeShape& shape) {
  const Blocks experts(shape.experts, comm.size());
  std::size_t columns = 0;
  for (const int rank : comm.members(comm.node())) columns += experts.size(rank);
  return round_up(columns, cache_line_bytes / sizeof(std::uint32_t));
}

}  // namespace

std::size_t NodeLayout::table_bytes(const MpiRanks& comm, const MoeShape& shape) {
  return comm.size() * stride_of(comm, shape) * sizeof(std::uint32_t);
}

NodeLayout::NodeLayout(const MpiRanks& comm, const MoeShape& shape, std::byte* table,
                       std::span<const std::size_t> capacities)
    : ranks_(comm.size()),
      local_rank_(comm.local_rank(comm.rank())),
      table_(reinterpret_cast<std::uint32_t*>(table)),
      stride_(stride_of(comm, shape)),
      capacities_(capacities.begin(), capacities.end()),
      column_of_(shape.experts, -1),
      cursors_(comm.size()) {
  const Blocks experts(shape.experts, comm.size());
  for (const int rank : comm.members(comm.node())) {
    for (std::size_t i = 0; i < experts.size(rank); ++i) {
      column_of_[experts.first(rank) + i] = static_cast<std::int32_t>(holder_of_.size());
      holder_of_.push_back(comm.local_rank(rank));
    }
  }
  first_rows_.resize(holder_of_.size());
}

void NodeLayout::count(int source, std::span<const std::int32_t> ids) {
  std::vector<std::uint32_t>& counts = cursors_[source];
  counts.assign(holder_of_.size(), 0);
  for (const std::int32_t id : ids) {
    if (id < 0) continue;
    // Relayed ids have crossed the network that is under test.
    if (std::cmp_greater_equal(id, column_of_.size())) {
      throw RunError("rank {} sent the expert id {}, which was corrupted", source, id);
    }
    if (column_of_[id] >= 0) ++counts[column_of_[id]];
  }
  std::copy(counts.begin(), counts.end(), line(source));
}

void NodeLayout::add_up(std::span<std::int32_t> expert_counts) {
  totals_.assign(holder_of_.size(), 0);
  for (int source = 0; source < ranks_; ++source) {
    if (!cursors_[source].empty()) cursors_[source] = totals_;
    const std::uint32_t* counts = line(source);
    for (std::size_t column = 0; column < totals_.size(); ++column)
      totals_[column] += counts[column];
  }
  std::size_t rows = 0;
  auto next_count = expert_counts.begin();
  for (std::size_t column = 0; column < totals_.size(); ++column) {
    const std::int32_t holder = holder_of_[column];
    if (column > 0 && holder != holder_of_[column - 1]) rows = 0;
    first_rows_[column] = static_cast<std::uint32_t>(rows);
    rows += totals_[column];
    require_room(rows, capacities_[holder]);
    if (holder == local_rank_) *next_count++ = static_cast<std::int32_t>(totals_[column]);
  }
}

void NodeLayout::place(int source, std::span<const std::int32_t> ids,
                       std::vector<RowPlace>& places) {
  std::vector<std::uint32_t>& cursors = cursors_[source];
  places.resize(ids.size());
  for (std::size_t i = 0; i < ids.size(); ++i) {
    const std::int32_t column = ids[i] < 0 ? -1 : column_of_[ids[i]];
    places[i] = column < 0 ? RowPlace{-1, 0}
                           : RowPlace{holder_of_[column], first_rows_[column] + cursors[column]++};
  }
}

}  // namespace moebench
