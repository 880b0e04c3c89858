#include "mixed_faults.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/random.hpp"
#include "bench/health/schedule.hpp"
#include "cluster.hpp"

namespace moebench::test {
namespace {

using NodePair = std::pair<int, int>;

constexpr int leaves_per_pod = 4;

template <class Key>
double share_in(const std::map<Key, double>& faults, const Key& key) {
  const auto found = faults.find(key);
  return found == faults.end() ? 1 : found->second;
}

SwitchedCluster healthy_cluster(int nodes, Random& random) {
  constexpr std::array ranks{1, 4, 8};
  return {.nodes = nodes,
          .ranks_per_node = ranks.at(random.below(ranks.size())),
          .nodes_per_leaf = nodes < 32    ? 4
                            : nodes < 128 ? 8
                            : nodes < 512 ? 16
                                          : 32};
}

void plant_faults(SwitchedCluster& cluster, Random& random) {
  const auto below = [&](int bound) { return static_cast<int>(random.below(bound)); };
  const auto plant = [&](auto& faults, int most, const auto& place) {
    for (int count = below(most + 1); count > 0; --count) {
      const auto where = place();
      faults[where] = 0.25 + 0.5 * random.unit();
    }
  };
  const int nodes = cluster.nodes, ranks = cluster.ranks_per_node;
  while (cluster.slow_nodes.empty() && cluster.slow_nics.empty() && cluster.slow_links.empty() &&
         cluster.slow_uplinks.empty() && cluster.slow_rails.empty()) {
    plant(cluster.slow_nodes, 3, [&] { return below(nodes); });
    plant(cluster.slow_links, 3, [&] {
      const int one = below(nodes), other = (one + 1 + below(nodes - 1)) % nodes;
      return NodePair(std::minmax(one, other));
    });
    plant(cluster.slow_uplinks, 1, [&] { return below(nodes / cluster.nodes_per_leaf); });
    if (ranks == 1) continue;
    plant(cluster.slow_nics, 2, [&] { return below(nodes * ranks); });
    plant(cluster.slow_rails, 1, [&] { return below(ranks); });
  }
}

/// Each fault as the two nodes of which either removes it, and whether a test can show it.
std::vector<std::pair<NodePair, bool>> faults_of(const SwitchedCluster& cluster,
                                                 const Fabric& fabric) {
  const auto is_slow = [&](int rank) {
    return cluster.slow_nics.contains(rank) || cluster.slow_nodes.contains(fabric.node_of[rank]);
  };
  std::set<int> nodes, ranks;
  std::set<NodePair> pairs;
  for (const auto& [kind, group] : fabric.groups) {
    for (const Link& link : group.links) {
      if (!kind.traits.network || cluster.share(link.one, link.other) == 1 ||
          cluster.shared_share(link.one, link.other) < 1)
        continue;
      pairs.emplace(fabric.node_of[link.one], fabric.node_of[link.other]);
      for (const auto& [end, other] : {std::pair(link.one, link.other), {link.other, link.one}}) {
        if (is_slow(other)) continue;
        ranks.insert(end);
        nodes.insert(fabric.node_of[end]);
      }
    }
  }
  std::vector<std::pair<NodePair, bool>> faults;
  faults.reserve(cluster.slow_nodes.size() + cluster.slow_nics.size() + cluster.slow_links.size());
  for (const auto& [node, share] : cluster.slow_nodes)
    faults.emplace_back(NodePair(node, node), nodes.contains(node));
  for (const auto& [rank, share] : cluster.slow_nics)
    faults.emplace_back(NodePair(fabric.node_of[rank], fabric.node_of[rank]), ranks.contains(rank));
  for (const auto& [ends, share] : cluster.slow_links)
    faults.emplace_back(ends, pairs.contains(ends));
  return faults;
}

std::set<int> drained_nodes(const Diagnosis& diagnosis) {
  std::set<int> drained;
  for (const NodeVerdict& node : diagnosis.nodes) {
    if (node.verdict == NodeVerdict::Verdict::drain) drained.insert(std::stoi(node.node.substr(1)));
  }
  return drained;
}

/// By trying either end of every fault, and so apart from the search under test.
bool is_right(const std::set<int>& drained, const std::vector<std::pair<NodePair, bool>>& faults) {
  std::vector<NodePair> removed;
  for (const auto& [ends, visible] : faults) {
    if (drained.contains(ends.first) || drained.contains(ends.second)) {
      removed.push_back(ends);
    } else if (visible) {
      return false;
    }
  }
  for (unsigned choice = 0; choice < 1U << removed.size(); ++choice) {
    std::set<int> other;
    for (std::size_t i = 0; i < removed.size(); ++i)
      other.insert((choice >> i & 1U) != 0 ? removed[i].first : removed[i].second);
    if (other.size() < drained.size()) return false;
  }
  return true;
}

bool names_the_fabric(const SwitchedCluster& cluster, const Diagnosis& diagnosis) {
  std::set<std::string> planted, named;
  for (const auto& [leaf, share] : cluster.slow_uplinks)
    planted.insert(fmt::format("leaf{}", leaf));
  for (const auto& [rail, share] : cluster.slow_rails) planted.insert(fmt::format("rail {}", rail));
  for (const Finding& one : diagnosis.findings) {
    if (one.kind == Finding::Kind::slow_switch || one.kind == Finding::Kind::slow_rail)
      named.insert(one.subject + one.peer);
  }
  return planted == named;
}

}  // namespace

double SwitchedCluster::shared_share(int one, int other) const {
  double least = std::min(share_in(slow_rails, one % ranks_per_node),
                          share_in(slow_rails, other % ranks_per_node));
  const int leaf = ranks_per_node * nodes_per_leaf;
  for (const auto& [faults, ranks] :
       {std::pair(&slow_uplinks, leaf), {&slow_pods, leaf * leaves_per_pod}}) {
    if (one / ranks != other / ranks)
      least = std::min({least, share_in(*faults, one / ranks), share_in(*faults, other / ranks)});
  }
  return least;
}

double SwitchedCluster::share(int one, int other) const {
  const NodePair ends(one / ranks_per_node, other / ranks_per_node);
  if (ends.first == ends.second) return 1;
  return std::min({shared_share(one, other), share_in(slow_links, ends), share_in(slow_nics, one),
                   share_in(slow_nics, other), share_in(slow_nodes, ends.first),
                   share_in(slow_nodes, ends.second)});
}

Fabric SwitchedCluster::fabric(std::uint64_t seed) const {
  Random random(seed);
  const auto test = [&](const Link& link) {
    return noisy_rate(share(link.one, link.other), noise, random);
  };
  Fabric fabric;
  std::vector<std::vector<int>> members(nodes, std::vector<int>(ranks_per_node));
  for (int node = 0; node < nodes; ++node) {
    const int leaf = node / nodes_per_leaf;
    fabric.node_names.push_back(fmt::format("n{}", node));
    fabric.switches.push_back(fmt::format("spine.pod{}.leaf{}", leaf / leaves_per_pod, leaf));
    fabric.node_of.insert(fabric.node_of.end(), ranks_per_node, node);
    std::iota(members[node].begin(), members[node].end(), node * ranks_per_node);
  }
  const HealthSchedule schedule(std::move(members), peers, seed);
  LinkCollector collector;
  for (int round = 0; round < schedule.rounds(); ++round) {
    for (int one = 0; one < nodes * ranks_per_node; ++one) {
      const int other = schedule.partner(one / ranks_per_node, one % ranks_per_node, round);
      if (other < one) continue;
      Link link{.one = one,
                .other = other,
                .one_rail = one % ranks_per_node,
                .other_rail = other % ranks_per_node};
      link.rate = test(link);
      collector.add({"nccl",
                     1U << 24U,
                     {.network = schedule.crosses_nodes(round),
                      .same_cpus = link.one_rail == link.other_rail}},
                    link, false);
    }
  }
  collector.finish(fabric);
  for (auto& [kind, group] : fabric.groups) retest_suspects(group, test);
  return fabric;
}

DrainAccuracy measure_drain_accuracy(int nodes, int runs, int first_run) {
  DrainAccuracy accuracy;
  for (int run = first_run; run < first_run + runs; ++run) {
    Random random(seed_from(nodes, run));
    SwitchedCluster cluster = healthy_cluster(nodes, random);
    accuracy.false_lists += drained_nodes(diagnose(cluster.fabric(random.next()))).empty() ? 0 : 1;

    plant_faults(cluster, random);
    const Fabric fabric = cluster.fabric(random.next());
    const Diagnosis diagnosis = diagnose(fabric);
    const auto faults = faults_of(cluster, fabric);
    accuracy.right_lists += is_right(drained_nodes(diagnosis), faults) ? 1 : 0;
    accuracy.right_fabrics += names_the_fabric(cluster, diagnosis) ? 1 : 0;
    for (const auto& [ends, visible] : faults) {
      ++accuracy.faults;
      accuracy.hidden_faults += visible ? 0 : 1;
    }
  }
  return accuracy;
}

}  // namespace moebench::test
