#include "workload/traffic.hpp"

#include <algorithm>
#include <numeric>

#include "base/statistics.hpp"

namespace moebench {
namespace {

std::size_t node_count(std::span<const int> node_of) {
  return static_cast<std::size_t>(*std::ranges::max_element(node_of)) + 1;
}

std::size_t sum(const std::vector<std::size_t>& counts) {
  return std::accumulate(counts.begin(), counts.end(), std::size_t{0});
}

}  // namespace

SourceTraffic count_traffic(std::span<const std::int32_t> ids, const MoeShape& shape,
                            std::span<const int> node_of) {
  const std::size_t ranks = node_of.size();
  const std::size_t topk = shape.topk;
  const Blocks blocks(shape.experts, ranks);
  std::vector<std::uint32_t> rank_of(shape.experts);
  for (std::size_t slot = 0; slot < shape.experts; ++slot) {
    rank_of[slot] = static_cast<std::uint32_t>(blocks.owner(slot));
  }

  SourceTraffic traffic{.tokens = ids.size() / topk,
                        .selections_to_rank = std::vector<std::size_t>(ranks),
                        .tokens_to_rank = std::vector<std::size_t>(ranks),
                        .tokens_to_node = std::vector<std::size_t>(node_count(node_of)),
                        .selections_to_expert = std::vector<std::size_t>(shape.experts)};
  // The last token, counted from 1, that went to each rank and node.
  std::vector<std::size_t> last_at_rank(std::min(ranks, shape.experts));
  std::vector<std::size_t> last_at_node(traffic.tokens_to_node.size());
  for (std::size_t token = 1; token * topk <= ids.size(); ++token) {
    for (const std::int32_t id : ids.subspan((token - 1) * topk, topk)) {
      if (id < 0) continue;
      const std::size_t rank = rank_of[id];
      const int node = node_of[rank];
      ++traffic.selections_to_expert[id];
      traffic.tokens_to_rank[rank] += std::exchange(last_at_rank[rank], token) != token ? 1 : 0;
      traffic.tokens_to_node[node] += std::exchange(last_at_node[node], token) != token ? 1 : 0;
    }
  }
  for (std::size_t slot = 0; slot < shape.experts; ++slot) {
    traffic.selections_to_rank[rank_of[slot]] += traffic.selections_to_expert[slot];
  }
  traffic.selections = sum(traffic.selections_to_expert);
  return traffic;
}

std::vector<ConventionBytes> convention_bytes(const SourceTraffic& traffic,
                                              std::size_t received_tokens, const MoeShape& shape,
                                              std::size_t row_bytes, std::size_t rank,
                                              std::span<const int> node_of) {
  const auto bytes = [&](std::size_t rows, std::size_t header = 0) {
    return static_cast<double>(rows) * static_cast<double>(row_bytes + header);
  };
  const std::size_t node_pairs = sum(traffic.tokens_to_node);
  return {{"tokens_topk", bytes(traffic.tokens * shape.topk)},
          {"selections_plus16", bytes(traffic.selections, 16)},
          {"rank_dedup", bytes(received_tokens)},
          {"node_dedup", bytes(node_pairs)},
          {"min_ranks_topk", bytes(traffic.tokens * std::min(node_of.size(), shape.topk))},
          {"remote_ranks", bytes(sum(traffic.tokens_to_rank) - traffic.tokens_to_rank[rank])},
          {"remote_nodes", bytes(node_pairs - traffic.tokens_to_node[node_of[rank]])}};
}

double skew(std::span<const double> loads) {
  const double total = std::accumulate(loads.begin(), loads.end(), 0.0);
  if (total <= 0) return no_value;
  return *std::ranges::max_element(loads) / total * static_cast<double>(loads.size());
}

std::vector<double> rank_loads(std::span<const double> expert_loads, std::size_t ranks) {
  const Blocks blocks(expert_loads.size(), ranks);
  std::vector<double> loads(ranks);
  for (std::size_t i = 0; i < expert_loads.size(); ++i) loads[blocks.owner(i)] += expert_loads[i];
  return loads;
}

std::vector<std::vector<std::size_t>> ranks_by_node(std::span<const int> node_of) {
  std::vector<std::vector<std::size_t>> nodes(node_count(node_of));
  for (std::size_t rank = 0; rank < node_of.size(); ++rank) nodes[node_of[rank]].push_back(rank);
  return nodes;
}

}  // namespace moebench
