#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "predict/times.hpp"
#include "text/json.hpp"
#include "workload/moe_route.hpp"
#include "workload/traffic.hpp"
#include "workload/workload.hpp"

namespace moebench {

/// Bytes a second, for each rank and direction.
struct LinkRates {
  double intra_node = 0;
  double inter_node = 0;
};

/// The rows that one way of dispatching moves. Combine moves as many the other way.
struct PlannedRows {
  // Sent by the mean rank.
  double local = 0;
  double intra_node = 0;
  double inter_node = 0;
  // Through the busiest link of each kind, in its busier direction.
  double peak_intra_node = 0;
  double peak_inter_node = 0;

  bool network_bound(const LinkRates& rates) const {
    return peak_inter_node / rates.inter_node > peak_intra_node / rates.intra_node;
  }
  /// The time on the slower of the two links.
  double floor_us(std::size_t row_bytes, const LinkRates& rates) const {
    const double seconds_per_byte = network_bound(rates) ? peak_inter_node / rates.inter_node
                                                         : peak_intra_node / rates.intra_node;
    return 1e6 * seconds_per_byte * static_cast<double>(row_bytes);
  }
};

/// A workload's traffic on a cluster, counted from the ids of every rank and averaged over draws.
struct Plan {
  double expert_skew = 0;  ///< Over slots.
  double rank_skew = 0;    ///< Of the selections that ranks receive.
  std::size_t busiest_rank = 0;
  /// A token crosses the network once for each node, to the rank there that has its sender's place
  /// in the node, and goes on once to each rank that needs it.
  PlannedRows deduplicated;
  /// Each selection goes straight to its rank.
  PlannedRows direct;
  /// The most that any rank holds as inputs and outputs of dispatch and combine.
  std::size_t memory_bytes = 0;
  /// Of the mean rank.
  std::vector<ConventionBytes> dispatch_conventions;
  std::vector<ConventionBytes> combine_conventions;
  /// For each draw, the ranks that could be the slowest to compute.
  std::vector<std::vector<ExpertWork>> work;
  /// The busiest links' rows in the long run. The fitted times already hold the chance peaks of a
  /// small batch, so these show only the skew that stays.
  LinkLoad steady_direct;
  LinkLoad steady_deduplicated;
};

/// Throws InputError if counting would take too much time or memory.
void check_plan_size(const Workload& workload, std::size_t ranks);

/// On the route `allgather` every rank needs every token, and ranks are padded to the most tokens.
Plan make_plan(const Workload& workload, std::span<const int> node_of,
               MoeRoute route = MoeRoute::alltoall);

/// The mean over the layers of a routing file, or the plan of one. It has steady loads if asked.
Plan plan_layers(std::span<const Workload> layers, std::span<const int> node_of, MoeRoute route,
                 bool steady);

struct PlanEntry {
  Workload workload;
  std::size_t ranks;
  std::size_t nodes;
  Plan plan;
  /// Only if the user named it. The routes of one workload and cluster follow each other.
  std::optional<MoeRoute> route;
};

/// A list with an object for each case.
OrderedJson plan_json(std::span<const PlanEntry> cases, const LinkRates& rates);
/// For a terminal: a table for each workload, with a row for each cluster, and a legend.
std::string plan_tables(std::span<const PlanEntry> cases, const LinkRates& rates,
                        std::size_t ranks_per_node);

}  // namespace moebench
