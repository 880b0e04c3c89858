#pragma once

#include <array>

#include "base/mpi/mpi_ranks.hpp"
#include "moebench/moe.hpp"
#include "workload/traffic.hpp"
#include "workload/workload.hpp"

namespace moebench {

/// The routings that samples cycle through.
inline constexpr std::size_t routing_draws = 8;

/// This rank's ids in each draw.
std::vector<std::vector<std::int32_t>> draw_routings(const Workload& workload, int rank);

/// One routing, and what it should leave on this rank, found without the route under test.
struct Draw {
  std::vector<std::int32_t> ids;
  std::vector<RowOrigin> origins;
  std::vector<std::int32_t> expert_counts;
  /// In the rank layout, top-k ids for each row.
  std::vector<std::int32_t> row_ids;
  /// For dispatch and for combine, the series of each byte convention and its value.
  std::array<std::vector<ConventionBytes>, 2> conventions;
};

/// Collective.
Draw foresee(MpiRanks& comm, const MoeShape& shape, MoeLayout layout,
             std::vector<std::int32_t> ids);

}  // namespace moebench
