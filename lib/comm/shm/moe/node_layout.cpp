#include "comm/shm/moe/node_layout.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/host_memory.hpp"

namespace moebench {
namespace {

/// Lines do not share cache lines, since different ranks write them.
std::size_t stride_of(const MpiRanks& comm, const MoeShape& shape) {
  const Blocks experts(shape.experts, comm.size());
  std::size_t columns = 1;
  for (const int rank : comm.neighbours()) columns += experts.size(rank);
  return round_up(columns, cache_line_bytes / sizeof(std::uint32_t));
}

}  // namespace

std::size_t NodeLayout::table_bytes(const MpiRanks& comm, const MoeShape& shape) {
  return comm.size() * stride_of(comm, shape) * sizeof(std::uint32_t);
}

NodeLayout::NodeLayout(const MpiRanks& comm, const MoeRoom& room, std::byte* table)
    : comm_(comm),
      room_(room),
      table_(reinterpret_cast<std::uint32_t*>(table)),
      stride_(stride_of(comm, room.shape)),
      column_of_(room.shape.experts, -1),
      cursors_(comm.size()) {
  const Blocks experts(room.shape.experts, comm.size());
  for (const int rank : comm.neighbours()) {
    for (std::size_t i = 0; i < experts.size(rank); ++i) {
      column_of_[experts.first(rank) + i] = static_cast<std::int32_t>(holder_of_.size());
      holder_of_.push_back(comm.local_rank(rank));
    }
  }
  first_rows_.resize(holder_of_.size());
}

void NodeLayout::count(int source, std::span<const std::int32_t> ids, Objection objection) {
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
  *std::copy(counts.begin(), counts.end(), line(source)) = static_cast<std::uint32_t>(objection);
}

std::pair<Objection, int> NodeLayout::add_up(std::span<std::int32_t> expert_counts) {
  totals_.assign(holder_of_.size(), 0);
  for (int source = 0; source < comm_.size(); ++source) {
    if (!cursors_[source].empty()) cursors_[source] = totals_;
    const std::uint32_t* counts = line(source);
    if (counts[totals_.size()] != 0)
      return {static_cast<Objection>(counts[totals_.size()]), source};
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
    const int rank = comm_.neighbours()[holder];
    if (rows > room_.rows_of[rank]) return {Objection::too_many_rows, rank};
    if (rank == comm_.rank()) *next_count++ = static_cast<std::int32_t>(totals_[column]);
  }
  return {Objection::none, 0};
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
