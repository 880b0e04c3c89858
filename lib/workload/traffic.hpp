#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/dtype.hpp"
#include "base/shape.hpp"

namespace moebench {

/// Exact counts from one source rank's ids.
struct SourceTraffic {
  std::size_t tokens = 0;
  std::size_t selections = 0;  ///< The ids that are not -1.
  std::vector<std::size_t> selections_to_rank;
  std::vector<std::size_t> tokens_to_rank;  ///< Distinct (token, rank) pairs.
  std::vector<std::size_t> tokens_to_node;  ///< Distinct (token, node) pairs.
  std::vector<std::size_t> selections_to_expert;
  /// The sums of `tokens_to_rank` and `tokens_to_node`.
  std::size_t rank_pairs = 0;
  std::size_t node_pairs = 0;
  /// Those whose counts are not zero, in no order.
  std::vector<std::uint32_t> reached_slots;
  std::vector<std::uint32_t> reached_ranks;
  std::vector<std::uint32_t> reached_nodes;
};

/// Counts one source after another, each in a time that does not grow with the cluster.
class TrafficCounter {
 public:
  /// `node_of[rank]` is that rank's node, and must outlive the counter.
  TrafficCounter(const MoeShape& shape, std::span<const int> node_of);

  /// `ids` holds top-k slot ids or -1 for each token. The result is valid until the next call.
  const SourceTraffic& count(std::span<const std::int32_t> ids);

 private:
  std::size_t topk_;
  std::span<const int> node_of_;
  std::vector<std::uint32_t> rank_of_;
  /// The last token that went to each rank and node, counted from 1 over all sources.
  std::size_t token_ = 0;
  std::vector<std::size_t> last_at_rank_;
  std::vector<std::size_t> last_at_node_;
  SourceTraffic traffic_;
};

/// For a single source.
SourceTraffic count_traffic(std::span<const std::int32_t> ids, const MoeShape& shape,
                            std::span<const int> node_of);

struct ConventionBytes {
  std::string key;
  double bytes = 0;
};

/// One rank's bytes as each well-known benchmark would count them; the keys and their order are
/// fixed. `received_tokens` is the sum over all sources of `tokens_to_rank[rank]`.
std::vector<ConventionBytes> convention_bytes(const SourceTraffic& traffic,
                                              std::size_t received_tokens, const MoeShape& shape,
                                              std::size_t row_bytes, std::size_t rank,
                                              std::span<const int> node_of);

/// The largest load over the mean; NaN if there is no load.
double skew(std::span<const double> loads);

/// The loads of experts summed for each rank that holds them.
std::vector<double> rank_loads(std::span<const double> expert_loads, std::size_t ranks);

/// The ranks of each node, ascending.
std::vector<std::vector<std::size_t>> ranks_by_node(std::span<const int> node_of);

}  // namespace moebench
