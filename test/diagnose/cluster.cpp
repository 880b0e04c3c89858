#include "cluster.hpp"

#include <cmath>
#include <numbers>

namespace moebench::test {

double noisy_rate(double share, double noise, Random& random) {
  constexpr double usual_gbs = 40;
  const double radius = std::sqrt(-2 * std::log(1 - random.unit()));
  const double normal = radius * std::cos(2 * std::numbers::pi * random.unit());
  return usual_gbs * share * (1 + noise * normal);
}

void retest_suspects(LinkGroup& group, const std::function<double(const Link&)>& test) {
  for (int pass = 0; pass < most_retests; ++pass) {
    const std::vector<std::size_t> chosen = next_retests(group);
    if (chosen.empty()) return;
    for (const std::size_t i : chosen) group.links[i].retests.push_back(test(group.links[i]));
  }
}

Fabric Cluster::fabric(std::uint64_t seed, bool retest) const {
  Random random(seed);
  const auto test = [&](const Link& link) {
    return noisy_rate(share(link.one, link.other), noise, random);
  };
  Fabric fabric;
  for (int node = 0; node < nodes; ++node) {
    fabric.node_names.push_back(fmt::format("n{}", node));
    fabric.node_of.insert(fabric.node_of.end(), ranks_per_node, node);
  }
  for (const bool network : {false, true}) {
    LinkGroup group{.evenness =
                        network ? LinkGroup::Evenness::close : LinkGroup::Evenness::unknown};
    for (int one = 0; one < nodes * ranks_per_node; ++one) {
      for (int other = one + 1; other < nodes * ranks_per_node; ++other) {
        if ((fabric.node_of[one] != fabric.node_of[other]) != network) continue;
        Link& link = group.links.emplace_back(Link{one, other});
        link.rate = test(link);
      }
    }
    if (retest) retest_suspects(group, test);
    if (!group.links.empty()) fabric.groups[{"mpi", 1024, {.network = network}}] = std::move(group);
  }
  return fabric;
}

Accuracy measure_accuracy(int nodes, int runs) {
  Accuracy accuracy;
  for (int run = 0; run < runs; ++run) {
    Random random(seed_from(nodes, run));
    Cluster cluster{.nodes = nodes};
    accuracy.false_alarms += diagnose(cluster.fabric(random.next())).findings.empty() ? 0 : 1;

    const int node = static_cast<int>(random.below(nodes));
    const int one = (node + 1) % nodes;
    const int other = (node + 2 + static_cast<int>(random.below(nodes - 2))) % nodes;
    cluster.share = [&](int a, int b) {
      return a == node || b == node || std::minmax(a, b) == std::minmax(one, other) ? 0.75 : 1;
    };
    const Fabric fabric = cluster.fabric(random.next());
    const std::vector<std::string>& names = fabric.node_names;
    int link_rows = 0, node_rows = 0, wrong_rows = 0;
    for (const Finding& found : diagnose(fabric).findings) {
      if (found.kind == Finding::Kind::slow_node && found.subject == names[node]) {
        ++node_rows;
      } else if (found.kind == Finding::Kind::slow_link &&
                 found.subject == names[std::min(one, other)] &&
                 found.peer == names[std::max(one, other)]) {
        ++link_rows;
      } else {
        ++wrong_rows;
      }
    }
    accuracy.links_found += link_rows == 1 && wrong_rows == 0 ? 1 : 0;
    accuracy.nodes_found += node_rows == 1 && wrong_rows == 0 ? 1 : 0;
  }
  return accuracy;
}

}  // namespace moebench::test
