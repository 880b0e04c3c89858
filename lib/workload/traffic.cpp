#include "workload/traffic.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/statistics.hpp"

namespace moebench {
namespace {

std::size_t node_count(std::span<const int> node_of) {
  return static_cast<std::size_t>(*std::ranges::max_element(node_of)) + 1;
}

}  // namespace

TrafficCounter::TrafficCounter(const MoeShape& shape, std::span<const int> node_of)
    : topk_(shape.topk),
      node_of_(node_of),
      rank_of_(shape.experts),
      last_at_rank_(node_of.size()),
      last_at_node_(node_count(node_of)),
      traffic_{.selections_to_rank = last_at_rank_,
               .tokens_to_rank = last_at_rank_,
               .tokens_to_node = last_at_node_,
               .selections_to_expert = std::vector<std::size_t>(shape.experts)} {
  const Blocks blocks(shape.experts, node_of.size());
  for (std::size_t slot = 0; slot < shape.experts; ++slot) {
    rank_of_[slot] = static_cast<std::uint32_t>(blocks.owner(slot));
  }
}

const SourceTraffic& TrafficCounter::count(std::span<const std::int32_t> ids) {
  SourceTraffic& traffic = traffic_;
  for (const std::uint32_t slot : std::exchange(traffic.reached_slots, {})) {
    const std::uint32_t rank = rank_of_[slot];
    traffic.selections_to_expert[slot] = traffic.selections_to_rank[rank] = 0;
    traffic.tokens_to_rank[rank] = traffic.tokens_to_node[node_of_[rank]] = 0;
  }
  traffic.reached_ranks.clear();
  traffic.reached_nodes.clear();
  traffic.tokens = ids.size() / topk_;
  traffic.selections = traffic.rank_pairs = traffic.node_pairs = 0;

  for (std::size_t at = 0; at < ids.size(); at += topk_) {
    const std::size_t token = ++token_;
    for (const std::int32_t id : ids.subspan(at, topk_)) {
      if (id < 0) continue;
      const std::size_t rank = rank_of_[id];
      const int node = node_of_[rank];
      if (traffic.selections_to_expert[id]++ == 0) {
        traffic.reached_slots.push_back(id);
        if (traffic.tokens_to_rank[rank] == 0) traffic.reached_ranks.push_back(rank);
        if (traffic.tokens_to_node[node] == 0) traffic.reached_nodes.push_back(node);
      }
      traffic.tokens_to_rank[rank] += std::exchange(last_at_rank_[rank], token) != token ? 1 : 0;
      traffic.tokens_to_node[node] += std::exchange(last_at_node_[node], token) != token ? 1 : 0;
    }
  }
  for (const std::uint32_t slot : traffic.reached_slots) {
    traffic.selections_to_rank[rank_of_[slot]] += traffic.selections_to_expert[slot];
    traffic.selections += traffic.selections_to_expert[slot];
  }
  for (const auto rank : traffic.reached_ranks) traffic.rank_pairs += traffic.tokens_to_rank[rank];
  for (const auto node : traffic.reached_nodes) traffic.node_pairs += traffic.tokens_to_node[node];
  return traffic;
}

SourceTraffic count_traffic(std::span<const std::int32_t> ids, const MoeShape& shape,
                            std::span<const int> node_of) {
  return TrafficCounter(shape, node_of).count(ids);
}

std::vector<ConventionBytes> convention_bytes(const SourceTraffic& traffic,
                                              std::size_t received_tokens, const MoeShape& shape,
                                              std::size_t row_bytes, std::size_t rank,
                                              std::span<const int> node_of) {
  const auto bytes = [&](std::size_t rows, std::size_t header = 0) {
    return static_cast<double>(rows) * static_cast<double>(row_bytes + header);
  };
  return {{"tokens_topk", bytes(traffic.tokens * shape.topk)},
          {"selections_plus16", bytes(traffic.selections, 16)},
          {"rank_dedup", bytes(received_tokens)},
          {"node_dedup", bytes(traffic.node_pairs)},
          {"min_ranks_topk", bytes(traffic.tokens * std::min(node_of.size(), shape.topk))},
          {"remote_ranks", bytes(traffic.rank_pairs - traffic.tokens_to_rank[rank])},
          {"remote_nodes", bytes(traffic.node_pairs - traffic.tokens_to_node[node_of[rank]])}};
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
