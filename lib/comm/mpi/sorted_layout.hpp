#pragma once

#include "base/mpi/mpi_ranks.hpp"
#include "comm/api/moe_slot.hpp"

namespace moebench {

/// The row counts and offsets of one side of an all-to-all.
struct RowCounts {
  std::vector<int> counts;
  std::vector<int> offsets;

  /// From `stride` counts of experts for each rank, and `extra` rows for each.
  void add_up(const std::vector<int>& by_expert, std::size_t stride, int extra = 0);
  std::size_t total() const { return offsets.back() + counts.back(); }
};

/// MPI_Alltoallv of elements of the type `row`. With a request it only starts.
void all_to_all(const MpiRanks& comm, const void* from, const RowCounts& out, void* to,
                const RowCounts& in, MPI_Datatype row, MPI_Request* request = nullptr);

/// The bookkeeping of the baseline, which sends a row for each selection, sorted by expert. A
/// dispatch makes its three calls in order.
class SortedLayout {
 public:
  SortedLayout(const MpiRanks& comm, const MoeRoom& room);

  /// Gives sending(), and each selection's row among those sent, or -1.
  void place(std::span<const std::int32_t> ids, std::span<std::int32_t> places);
  /// Gives receiving(). Collective, and throws Refusal if any rank objects.
  void exchange_counts(Objection objection);
  /// Gives each final row's place among those received and its origin, and each expert's rows.
  void order_by_expert(std::span<std::int32_t> order, std::span<RowOrigin> origins,
                       std::span<std::int32_t> expert_counts);

  const RowCounts& sending() const { return sending_; }
  const RowCounts& receiving() const { return receiving_; }

 private:
  const MpiRanks& comm_;
  const MoeRoom& room_;
  /// Counts are exchanged in equal blocks, padded to the most experts on a rank.
  std::size_t stride_;
  /// Each expert's place among the counts, and its rank.
  std::vector<int> bins_;
  std::vector<int> owners_;
  std::vector<int> sent_counts_;
  std::vector<int> received_counts_;
  std::vector<int> cursors_;
  RowCounts sending_;
  RowCounts receiving_;
  /// A list for each rank: the sender's objection, which so needs no message of its own, and then
  /// the selection of each row.
  std::vector<std::int32_t> sent_lists_;
  std::vector<std::int32_t> received_lists_;
  RowCounts lists_out_;
  RowCounts lists_in_;
};

}  // namespace moebench
