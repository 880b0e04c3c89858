#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "transport/moe_exchange.hpp"

namespace moebench {

/// The row counts and offsets of one side of an all-to-all.
struct RowCounts {
  std::vector<int> counts;
  std::vector<int> offsets;

  /// From `stride` counts of experts for each rank.
  void add_up(const std::vector<int>& by_expert, std::size_t stride);
  std::size_t total() const { return offsets.back() + counts.back(); }
};

/// MPI_Alltoallv of elements of the type `row`.
void all_to_all(const MpiRanks& comm, const void* from, const RowCounts& out, void* to,
                const RowCounts& in, MPI_Datatype row);

/// The bookkeeping of the library routes, which send a row for each selection, sorted by expert.
/// It moves no rows, so it serves any kind of memory. A dispatch makes its three calls in order.
class SortedLayout {
 public:
  SortedLayout(const MpiRanks& comm, const MoeProblem& problem);

  /// Gives places() and sending().
  void place(std::span<const std::int32_t> ids);
  /// Gives receiving(). Collective.
  void exchange_counts();
  /// Gives order(), origins() and expert_counts(). Collective.
  void order_by_expert();

  const RowCounts& sending() const { return sending_; }
  const RowCounts& receiving() const { return receiving_; }
  /// Each selection's row among those sent, or -1.
  std::span<const std::int32_t> places() const { return places_; }
  /// Each final row's place among those received.
  std::span<const std::int32_t> order() const { return order_; }
  /// These two never move. The origins have room for the most rows.
  std::span<RowOrigin> origins() { return origins_; }
  std::span<std::int32_t> expert_counts() { return expert_counts_; }
  RouteRows route_rows() const;

 private:
  const MpiRanks& comm_;
  /// Counts are exchanged in equal blocks, padded to the most experts on a rank.
  std::size_t stride_;
  std::vector<int> bins_;
  std::vector<RowOrigin> origins_;
  std::vector<std::int32_t> expert_counts_;
  std::vector<int> sent_counts_;
  std::vector<int> received_counts_;
  std::vector<int> cursors_;
  RowCounts sending_;
  RowCounts receiving_;
  std::vector<std::int32_t> places_;
  std::vector<std::int32_t> order_;
  std::vector<std::int32_t> sent_selections_;
  std::vector<std::int32_t> staged_selections_;
};

}  // namespace moebench
