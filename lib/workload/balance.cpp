#include "workload/balance.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <queue>

#include "base/blocks.hpp"
#include "workload/traffic.hpp"

namespace moebench {
namespace {

using Indices = std::vector<std::size_t>;
using Weighted = std::pair<double, std::size_t>;

Indices first_indices(std::size_t count) {
  Indices indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

struct Bin {
  double load = 0;
  Indices items;
};

/// Makes the swap with the heaviest bin that leaves the two most even. False if none lightens it.
bool relieve_heaviest(std::vector<Bin>& bins, std::span<const double> weights, std::size_t& work) {
  Bin& heaviest =
      *std::ranges::max_element(bins, [](const Bin& a, const Bin& b) { return a.load < b.load; });
  struct Swap {
    double peak;
    Bin* other;
    std::size_t* given;
    std::size_t* taken;
  } best{heaviest.load * (1 - 1e-9)};
  for (Bin& other : bins) {
    ++work;
    if (other.load >= best.peak) continue;
    work += heaviest.items.size() * other.items.size();
    for (std::size_t& given : heaviest.items) {
      for (std::size_t& taken : other.items) {
        const double moved = weights[given] - weights[taken];
        const double peak = std::max(heaviest.load - moved, other.load + moved);
        if (peak < best.peak) best = {peak, &other, &given, &taken};
      }
    }
  }
  if (best.other == nullptr) return false;
  const double moved = weights[*best.given] - weights[*best.taken];
  heaviest.load -= moved;
  best.other->load += moved;
  std::swap(*best.given, *best.taken);
  return true;
}

/// Fills bins of these sizes: the heaviest item first, each into the lightest bin with room.
std::vector<Bin> pack(std::span<const double> weights, const Indices& sizes) {
  Indices order = first_indices(weights.size());
  std::ranges::stable_sort(order,
                           [&](std::size_t a, std::size_t b) { return weights[a] > weights[b]; });
  std::priority_queue<Weighted, std::vector<Weighted>, std::greater<>> open;
  for (std::size_t bin = 0; bin < sizes.size(); ++bin) {
    if (sizes[bin] > 0) open.emplace(0, bin);
  }
  std::vector<Bin> bins(sizes.size());
  for (const std::size_t item : order) {
    const std::size_t bin = open.top().second;
    open.pop();
    bins[bin].items.push_back(item);
    bins[bin].load += weights[item];
    if (bins[bin].items.size() < sizes[bin]) open.emplace(bins[bin].load, bin);
  }
  // Swaps are polish, so the largest layouts get fewer of them rather than take long.
  constexpr std::size_t most_work = 100'000'000;
  std::size_t work = sizes[0] * weights.size();
  while (work < most_work && relieve_heaviest(bins, weights, work)) {
  }
  return bins;
}

/// Spreads `experts` over all the slots of `ranks`.
void place(std::span<const double> loads, const Indices& experts, const Indices& ranks,
           const Blocks& slots, Replicas& replicas) {
  Indices sizes;
  for (const std::size_t rank : ranks) sizes.push_back(slots.size(rank));
  const std::size_t total = std::accumulate(sizes.begin(), sizes.end(), std::size_t{0});

  Indices copies = experts;
  std::vector<double> copy_count(loads.size(), 1);
  std::priority_queue<Weighted> hottest;
  for (const std::size_t expert : experts) hottest.emplace(loads[expert], expert);
  while (copies.size() < total) {
    const std::size_t expert = hottest.top().second;
    hottest.pop();
    copies.push_back(expert);
    hottest.emplace(loads[expert] / ++copy_count[expert], expert);
  }

  std::vector<double> weights(total);
  for (std::size_t i = 0; i < total; ++i) weights[i] = loads[copies[i]] / copy_count[copies[i]];
  const std::vector<Bin> bins = pack(weights, sizes);
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    auto slot = static_cast<std::int32_t>(slots.first(ranks[i]));
    for (const std::size_t copy : bins[i].items) replicas[copies[copy]].push_back(slot++);
  }
}

bool nodes_have_equal_slots(const std::vector<Indices>& nodes, const Blocks& slots,
                            std::size_t total) {
  return std::ranges::all_of(nodes, [&](const Indices& ranks) {
    std::size_t count = 0;
    for (const std::size_t rank : ranks) count += slots.size(rank);
    return count * nodes.size() == total;
  });
}

}  // namespace

Replicas balance_experts(std::span<const double> loads, std::size_t redundant,
                         std::span<const int> node_of, std::size_t groups) {
  const std::size_t total = loads.size() + redundant;
  const Blocks slots(total, node_of.size());
  const std::vector<Indices> nodes = ranks_by_node(node_of);
  Replicas replicas(loads.size());
  if (groups % nodes.size() != 0 || !nodes_have_equal_slots(nodes, slots, total)) {
    place(loads, first_indices(loads.size()), first_indices(node_of.size()), slots, replicas);
    return replicas;
  }
  const std::size_t group_size = loads.size() / groups;
  const auto bins = pack(rank_loads(loads, groups), Indices(nodes.size(), groups / nodes.size()));
  for (std::size_t node = 0; node < nodes.size(); ++node) {
    Indices experts;
    for (const std::size_t group : bins[node].items) {
      for (std::size_t i = 0; i < group_size; ++i) experts.push_back(group * group_size + i);
    }
    place(loads, experts, nodes[node], slots, replicas);
  }
  return replicas;
}

}  // namespace moebench
