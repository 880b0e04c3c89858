#include <bit>

#include "cluster.hpp"
#include "diagnose/cover.hpp"
#include "mixed_faults.hpp"
#include "support/fixtures.hpp"
#include "text/host_names.hpp"

namespace moebench::test {
namespace {

using testing::IsEmpty;
using testing::UnorderedElementsAre;
using Verdict = NodeVerdict::Verdict;
using Pairs = std::vector<std::pair<int, int>>;

std::string hosts_with(const Diagnosis& diagnosis, Verdict verdict) {
  std::vector<std::string> hosts;
  for (const NodeVerdict& node : diagnosis.nodes) {
    if (node.verdict == verdict) hosts.push_back(node.node);
  }
  return slurm_host_list(hosts);
}

std::string drain_list(const Diagnosis& diagnosis) { return hosts_with(diagnosis, Verdict::drain); }

std::string reason_for(const Diagnosis& diagnosis, const std::string& host) {
  return std::ranges::find(diagnosis.nodes, host, &NodeVerdict::node)->reason;
}

std::vector<std::string> named(const Diagnosis& diagnosis) {
  return mapped(diagnosis.findings, [](const Finding& one) {
    return fmt::format("{},{},{}", name_in(finding_names, one.kind), one.subject, one.peer);
  });
}

Fabric with_slow_links(int nodes, const Pairs& slow) {
  const auto share = [&](int one, int other) {
    return std::ranges::count(slow, std::pair(one, other)) > 0 ? 0.5 : 1;
  };
  return Cluster{.nodes = nodes, .noise = 0, .share = share}.fabric(1);
}

Pairs random_edges(int vertices, int edges, Random& random) {
  Pairs all;
  while (std::ssize(all) < edges) {
    const auto one = static_cast<int>(random.below(vertices));
    all.emplace_back(one, (one + 1 + random.below(vertices - 1)) % vertices);
  }
  return all;
}

TEST(Cover, IsWhatTryingEverySetGives) {
  constexpr int vertices = 10;
  Random random(1);
  for (int graph = 0; graph < 300; ++graph) {
    const Pairs edges = random_edges(vertices, 1 + graph % 25, random);
    std::vector<std::int64_t> evidence(vertices);
    for (std::int64_t& amount : evidence) amount = random.below(4);
    const auto cost = [&](unsigned set) {
      const auto covered = [&](auto edge) {
        return ((set >> edge.first | set >> edge.second) & 1U) != 0;
      };
      std::int64_t sum = 0;
      for (int vertex = 0; vertex < vertices; ++vertex)
        sum += (set >> vertex & 1U) * evidence[vertex];
      return std::pair(std::ranges::all_of(edges, covered) ? std::popcount(set) : 99, -sum);
    };
    const Cover cover = smallest_cover(edges, evidence);
    unsigned chosen = 0, dispensable = 0;
    for (const int vertex : cover.vertices) chosen |= 1U << vertex;
    for (unsigned set = 0; set < 1U << vertices; ++set) {
      ASSERT_GE(cost(set), cost(chosen)) << graph;
      if (cost(set).first == cost(chosen).first) dispensable |= chosen & ~set;
    }
    for (const int vertex : cover.vertices)
      EXPECT_EQ(cover.alternatives.contains(vertex), (dispensable >> vertex & 1U) != 0) << graph;
  }
}

TEST(Cover, OfAHopelessTangleStillRemovesEveryEdgeAndSaysSo) {
  Random random(2);
  const Pairs edges = random_edges(1024, 8000, random);
  const Cover cover = smallest_cover(edges, std::vector<std::int64_t>(1024));
  EXPECT_FALSE(cover.smallest);
  EXPECT_LT(cover.vertices.size(), 900);
  const auto has = [&](int vertex) { return std::ranges::binary_search(cover.vertices, vertex); };
  EXPECT_TRUE(
      std::ranges::all_of(edges, [&](auto edge) { return has(edge.first) || has(edge.second); }));
}

TEST(Cover, IsProvenForManySlowNodesAndLinksAmongAThousand) {
  Random random(3);
  Pairs edges = random_edges(1024, 400, random);
  for (int slow = 0; slow < 200; ++slow) {
    for (int other = slow + 1; other < 1024; ++other) edges.emplace_back(slow, other);
  }
  const Cover cover = smallest_cover(edges, std::vector<std::int64_t>(1024));
  EXPECT_TRUE(cover.smallest);
  EXPECT_EQ(cover.vertices.at(199), 199);
}

TEST(Verdicts, DrainTheFewestNodesAndNameTheOtherChoice) {
  // Taking the node with most bad links first would drain four here, and not three.
  const Diagnosis spider =
      diagnose(with_slow_links(12, {{0, 1}, {0, 2}, {0, 3}, {1, 4}, {2, 5}, {3, 6}}));
  EXPECT_EQ(drain_list(spider), "n[1-3]");
  EXPECT_THAT(spider.alternatives, IsEmpty());

  const Diagnosis lone = diagnose(with_slow_links(8, {{2, 5}}));
  EXPECT_EQ(drain_list(lone), "n2");
  EXPECT_EQ(hosts_with(lone, Verdict::suspect), "n5");
  EXPECT_THAT(reason_for(lone, "n2"), HasSubstr("draining n5 would do as well"));
}

TEST(Verdicts, ARisenCounterStandsBesideItsLinkAndPicksTheEnd) {
  Fabric fabric = with_slow_links(8, {{2, 5}});
  fabric.nics.assign(8, "mlx5_0");
  for (const std::string part : {"mlx5_0:1", "mlx5_1:1", "GPU 0"}) {
    const Diagnosis diagnosis = diagnose(fabric, {{{.kind = Finding::Kind::counter_rose,
                                                    .subject = "n5 " + part,
                                                    .peer = part,
                                                    .detail = "symbol_error rose by 7",
                                                    .node = "n5"}}});
    EXPECT_EQ(drain_list(diagnosis), "n5");
    EXPECT_EQ(
        diagnosis.findings.at(0).detail.ends_with("; on n5 " + part + ", symbol_error rose by 7"),
        part == "mlx5_0:1");
  }
}

TEST(Verdicts, ANodesOwnFindingDrainsItOnlyIfDecisive) {
  const Diagnosis diagnosis =
      diagnose(with_slow_links(8, {{2, 5}}),
               {{{.kind = Finding::Kind::wrong_result, .node = "n5", .decisive = true},
                 {.kind = Finding::Kind::mismatch, .node = "n7"}}});
  EXPECT_EQ(drain_list(diagnosis), "n5");
  EXPECT_EQ(hosts_with(diagnosis, Verdict::suspect), "n7");
}

TEST(Verdicts, SlowProcessorsExplainTheLinksThatTheyDrive) {
  Fabric fabric = with_slow_links(4, {{0, 1}, {1, 2}, {1, 3}});
  const OtherChecks busy{{{.kind = Finding::Kind::slow_compute,
                           .subject = "n1 NUMA 0",
                           .peer = "NUMA 0",
                           .node = "n1",
                           .decisive = true}}};
  EXPECT_THAT(named(diagnose(fabric, busy)), ElementsAre("slow_compute,n1 NUMA 0,NUMA 0"));
  EXPECT_THAT(reason_for(diagnose(fabric, busy), "n1"), HasSubstr("explains 3 slow links"));
  fabric.groups.begin()->second.on_gpu = true;
  EXPECT_THAT(named(diagnose(fabric, busy)), testing::Contains("slow_node,n1,"));
}

TEST(Verdicts, TheOneFastLinkTellsWhereMostAreSlow) {
  for (const int nodes : {3, 4, 5, 6}) {
    const auto share = [](int, int other) { return other < 2 ? 1 : 0.5; };
    const Diagnosis diagnosis = diagnose(Cluster{nodes, 1, 0.02, share}.fabric(1));
    EXPECT_EQ(hosts_with(diagnosis, Verdict::good), "n[0-1]") << nodes;
    EXPECT_EQ(hosts_with(diagnosis, Verdict::suspect), "") << nodes;
  }
  const auto quirk = [](int, int other) { return other < 2 ? 2 : 1; };
  EXPECT_THAT(diagnose(Cluster{.nodes = 16, .share = quirk}.fabric(1)).findings, IsEmpty());
}

TEST(Verdicts, AFaultOfAllNodesDrainsNoneAndHidesNoWorseOne) {
  const auto share = [](int one, int) { return one == 0 ? 0.3 : 1; };
  Fabric fabric = Cluster{.share = share}.fabric(1);
  fabric.groups.begin()->second.stated_gbs = 100;
  const Diagnosis diagnosis = diagnose(fabric);
  EXPECT_EQ(drain_list(diagnosis), "n0");
  EXPECT_EQ(hosts_with(diagnosis, Verdict::suspect), "n[1-7]");
  EXPECT_TRUE(diagnosis.common_fault);

  fabric.groups.begin()->second.stated_gbs = 4000;
  EXPECT_EQ(hosts_with(diagnose(fabric), Verdict::suspect), "n[0-7]");

  for (Link& link : fabric.groups.begin()->second.links)
    link = {.one = link.one, .other = link.other, .state = Link::State::failed};
  EXPECT_EQ(hosts_with(diagnose(fabric), Verdict::suspect), "n[0-7]");
}

TEST(Verdicts, AKindWhoseLinksAllPassOneSlowNodeIsNoFaultOfAll) {
  const auto share = [](int one, int other) { return one / 2 == 1 || other / 2 == 1 ? 0.03 : 1; };
  Fabric fabric = Cluster{3, 2, 0.02, share}.fabric(1, false);
  fabric.groups.erase(fabric.groups.begin());
  std::vector<Link>& links = fabric.groups.begin()->second.links;
  const auto apart = [&](const Link& link) {
    return share(link.one, link.other) < 1 && link.one % 2 == link.other % 2;
  };
  fabric.groups[{"mpi", 1024, {.network = true, .same_cpus = true}}] = {
      .links = filtered(links, apart), .stated_gbs = 40};
  std::erase_if(links, apart);
  EXPECT_THAT(named(diagnose(fabric)), ElementsAre("slow_node,n1,"));
}

TEST(Verdicts, ALinkThatASignalCutShortDrainsNothing) {
  Fabric fabric = with_slow_links(4, {});
  fabric.groups.begin()->second.links[0].state = Link::State::failed;
  EXPECT_EQ(drain_list(diagnose(fabric)), "n0");
  fabric.ended_by_signal = true;
  EXPECT_EQ(hosts_with(diagnose(fabric), Verdict::suspect), "n[0-1]");
}

TEST(SharedFaults, ASlowUplinkStandsForItsLinks) {
  const Diagnosis leaf = diagnose(SwitchedCluster{.slow_uplinks = {{2, 0.5}}}.fabric(1));
  EXPECT_THAT(named(leaf), ElementsAre("slow_switch,leaf2,"));
  EXPECT_THAT(leaf.findings.at(0).detail, HasSubstr("it serves n[8-11]"));
  EXPECT_EQ(hosts_with(leaf, Verdict::good), "n[0-15]");
  EXPECT_THAT(named(diagnose(SwitchedCluster{.nodes = 48, .slow_pods = {{1, 0.5}}}.fabric(1))),
              ElementsAre("slow_switch,pod1,"));
  EXPECT_THAT(named(diagnose(SwitchedCluster{.slow_uplinks = {{0, 0.4}, {3, 0.4}}}.fabric(1))),
              UnorderedElementsAre("slow_switch,leaf0,", "slow_switch,leaf3,"));
}

TEST(SharedFaults, BetweenTwoLeavesEitherMayBeSlow) {
  Fabric fabric =
      SwitchedCluster{.nodes = 4, .nodes_per_leaf = 2, .slow_uplinks = {{1, 0.1}}}.fabric(1);
  EXPECT_THAT(named(diagnose(fabric)), ElementsAre("slow_switch,leaf0,leaf1"));
  fabric.switches.clear();
  EXPECT_THAT(drain_list(diagnose(fabric)), testing::AnyOf("n[0-1]", "n[2-3]"));
}

TEST(SharedFaults, ALeafOfSlowNodesIsNoSlowSwitch) {
  const Diagnosis diagnosis =
      diagnose(SwitchedCluster{.slow_nodes = {{4, 0.5}, {5, 0.5}, {6, 0.5}, {7, 0.5}}}.fabric(1));
  EXPECT_EQ(drain_list(diagnosis), "n[4-7]");
  EXPECT_EQ(diagnosis.findings.size(), 4);
}

TEST(SharedFaults, ASlowRailIsToldFromSlowNics) {
  for (const auto& [nodes, rails] : {std::pair(2, 2), {3, 2}, {4, 2}, {16, 8}}) {
    SwitchedCluster cluster{.nodes = nodes, .ranks_per_node = rails, .slow_rails = {{1, 0.1}}};
    EXPECT_THAT(named(diagnose(cluster.fabric(1))), ElementsAre("slow_rail,rail 1,")) << nodes;
    EXPECT_EQ(drain_list(diagnose(cluster.fabric(1))), "") << nodes;
    cluster.slow_nics = std::exchange(cluster.slow_rails, {});
    EXPECT_THAT(named(diagnose(cluster.fabric(1))), ElementsAre("slow_rank,rank 1,")) << nodes;
    EXPECT_EQ(drain_list(diagnose(cluster.fabric(1))), "n0") << nodes;
  }
  const SwitchedCluster below_a_leaf{.ranks_per_node = 4,
                                     .slow_nics = {{18, 0.4}, {22, 0.4}, {26, 0.4}, {30, 0.4}}};
  EXPECT_THAT(named(diagnose(below_a_leaf.fabric(1))), ElementsAre("slow_rail,rail 2,leaf1"));
}

TEST(SharedFaults, OneLuckyTestDoesNotTakeANicOffItsSlowRail) {
  Fabric fabric =
      SwitchedCluster{.nodes = 64, .ranks_per_node = 2, .slow_rails = {{1, 0.5}}}.fabric(1);
  for (auto& [kind, group] : fabric.groups) {
    if (!kind.traits.network) continue;
    for (Link& link : group.links) {
      if (link.one % 10 == 1 && link.other == link.one + 2)
        link = {.one = link.one, .other = link.other, .rate = 40, .one_rail = 1, .other_rail = 1};
    }
  }
  EXPECT_THAT(named(diagnose(fabric)), ElementsAre("slow_rail,rail 1,"));
}

TEST(SharedFaults, ANodeThatWasTestedOnlyThroughOneIsUntested) {
  std::size_t untested = 0;
  for (int leaf = 0; leaf < 16; ++leaf) {
    const SwitchedCluster cluster{
        .nodes = 128, .nodes_per_leaf = 8, .peers = 7, .slow_uplinks = {{leaf, 0.3}}};
    const Diagnosis diagnosis = diagnose(cluster.fabric(1));
    EXPECT_THAT(named(diagnosis), ElementsAre(fmt::format("slow_switch,leaf{},", leaf)));
    const auto hosts = expand_host_list(hosts_with(diagnosis, Verdict::untested));
    EXPECT_THAT(hosts, testing::IsSubsetOf(
                           expand_host_list(fmt::format("n[{}-{}]", 8 * leaf, 8 * leaf + 7))));
    untested += hosts.size();
  }
  EXPECT_GT(untested, 0);
}

TEST(Accuracy, DrainListsAreRightAmongMixedFaults) {
  for (const auto& [nodes, runs] : {std::pair(16, 300), {64, 40}, {1024, 1}}) {
    const DrainAccuracy accuracy = measure_drain_accuracy(nodes, runs);
    EXPECT_EQ(accuracy.false_lists, 0) << nodes;
    EXPECT_GE(accuracy.right_lists, 0.99 * runs) << nodes;
    EXPECT_GE(accuracy.right_fabrics, 0.99 * runs) << nodes;
  }
}

}  // namespace
}  // namespace moebench::test
