#include "cluster.hpp"
#include "support/fixtures.hpp"

namespace moebench::test {
namespace {

using testing::IsEmpty;
using testing::UnorderedElementsAre;

std::vector<std::string> rows(const Fabric& fabric) {
  std::vector<std::string> all;
  for (const Finding& one : diagnose(fabric).findings)
    all.push_back(fmt::format("{},{},{}", name_in(finding_names, one.kind), one.subject, one.peer));
  return all;
}

/// The findings where the links that `is_slow` picks have half their rate.
std::vector<std::string> rows(int nodes, int ranks_per_node,
                              const std::function<bool(int, int)>& is_slow) {
  const auto share = [&](int one, int other) { return is_slow(one, other) ? 0.5 : 1; };
  return rows(Cluster{nodes, ranks_per_node, 0.02, share}.fabric(1));
}

LinkGroup& only_group(Fabric& fabric) { return fabric.groups.begin()->second; }

TEST(Accuracy, FindsALossOfAQuarterAndSparesHealthyClusters) {
  for (const auto& [nodes, runs] : {std::pair(8, 2000), {17, 500}, {64, 200}, {1024, 1}}) {
    const Accuracy accuracy = measure_accuracy(nodes, runs);
    EXPECT_LE(accuracy.false_alarms, 0.01 * runs) << nodes;
    EXPECT_GE(accuracy.links_found, 0.99 * runs) << nodes;
    EXPECT_GE(accuracy.nodes_found, 0.99 * runs) << nodes;
  }
}

TEST(Accuracy, WithoutRetestsTheNoiseOfManyLinksIsStillNoFinding) {
  Fabric fabric = Cluster{.nodes = 512}.fabric(3, false);
  const auto& links = only_group(fabric).links;
  const auto far_below = [](const Link& link) { return link.rate < 0.83 * 40; };
  ASSERT_GT(std::count_if(links.begin(), links.end(), far_below), 10);
  EXPECT_THAT(rows(fabric), IsEmpty());

  const auto share = [](int one, int other) { return one == 9 || other == 9 ? 0.75 : 1; };
  EXPECT_THAT(rows(Cluster{.nodes = 512, .share = share}.fabric(3, false)),
              ElementsAre("slow_node,n9,"));
}

TEST(Retests, StayLinearWhenAThirdOfTheNodesAreSlow) {
  const auto share = [](int one, int other) { return one % 3 == 0 || other % 3 == 0 ? 0.5 : 1; };
  Fabric fabric = Cluster{.nodes = 90, .share = share}.fabric(1);
  std::size_t retests = 0;
  for (const Link& link : only_group(fabric).links) retests += link.retests.size();
  EXPECT_GT(retests, 0);
  EXPECT_LE(retests, (4 * 90 + 4) * most_retests);
  EXPECT_THAT(rows(fabric), AllOf(testing::SizeIs(30), testing::Each(HasSubstr("slow_node"))));
}

TEST(Retests, ClearANodeThatWasSlowOnlyWhileOthersWorked) {
  Fabric fabric = Cluster{.nodes = 40, .noise = 0}.fabric(1, false);
  LinkGroup& group = only_group(fabric);
  for (Link& link : group.links) link.rate /= link.one == 0 ? 3 : 1;
  EXPECT_THAT(rows(fabric), ElementsAre("slow_node,n0,"));
  for (const std::size_t i : next_retests(group)) group.links[i].retests.push_back(40);
  EXPECT_THAT(next_retests(group), IsEmpty());
  EXPECT_THAT(rows(fabric), IsEmpty());
}

TEST(Retests, AreHeldAgainstOrdinaryLinksAlone) {
  Fabric fabric = Cluster{.noise = 0}.fabric(1, false);
  LinkGroup& group = only_group(fabric);
  group.links[0].rate = 20;
  // Alone, every link is three times as fast, so that the slow one passes the crowded median.
  for (int pass = 0; pass < most_retests; ++pass) {
    for (const std::size_t i : next_retests(group))
      group.links[i].retests.push_back(3 * group.links[i].rate);
  }
  const std::vector<Finding> findings = diagnose(fabric).findings;
  ASSERT_EQ(findings.size(), 1);
  EXPECT_EQ(findings[0].measured_gbs, 60);
  EXPECT_EQ(findings[0].expected_gbs, 120);
  EXPECT_THAT(findings[0].detail, HasSubstr("50% of the median of ordinary links, in 5 retests"));
}

TEST(Retests, OneSampleAtFullSpeedShowsThatTheMachineWasBusy) {
  const auto share = [](int one, int other) { return one == 0 && other == 1 ? 0.1 : 1; };
  Fabric fabric = Cluster{.noise = 0, .share = share}.fabric(1);
  only_group(fabric).links[0].peak = 30;
  EXPECT_THAT(rows(fabric), ElementsAre("slow_link,n0,n1"));
  only_group(fabric).links[0].peak = 41;
  EXPECT_THAT(rows(fabric), IsEmpty());
}

TEST(Retests, FindALinkThatIsFarBelowEvenWildNoise) {
  Fabric fabric = Cluster{.nodes = 4, .noise = 0}.fabric(1, false);
  std::vector<Link>& links = only_group(fabric).links;
  links[1].retests = {12, 100, 15, 90, 40};
  links[0] = {.one = 0, .other = 1, .rate = 4, .retests = {4, 4, 4, 4, 4}, .peak = 5};
  EXPECT_THAT(rows(fabric), ElementsAre("slow_link,n0,n1"));
  links[0].peak = 10;
  EXPECT_THAT(rows(fabric), IsEmpty());
}

TEST(Attribution, TellsALinkFromANode) {
  EXPECT_THAT(rows(8, 1, [](int one, int other) { return one == 2 && other == 5; }),
              ElementsAre("slow_link,n2,n5"));
  EXPECT_THAT(rows(8, 1, [](int one, int other) { return one == 0 && other <= 3; }),
              UnorderedElementsAre("slow_link,n0,n1", "slow_link,n0,n2", "slow_link,n0,n3"));
  EXPECT_THAT(rows(8, 1, [](int one, int other) { return one == 0 && other <= 4; }),
              ElementsAre("slow_node,n0,"));
  for (const int nodes : {3, 4, 5})
    EXPECT_THAT(rows(nodes, 1, [](int one, int) { return one == 0; }),
                ElementsAre("slow_node,n0,"));
}

TEST(Attribution, SparesHealthyNodesAmongManySlowOnes) {
  EXPECT_THAT(rows(8, 1, [](int one, int) { return one < 3; }),
              UnorderedElementsAre("slow_node,n0,", "slow_node,n1,", "slow_node,n2,"));
  EXPECT_THAT(rows(4, 1, [](int one, int) { return one < 2; }),
              UnorderedElementsAre("slow_node,n0,", "slow_node,n1,"));
  EXPECT_THAT(
      rows(8, 1, [](int one, int) { return one < 4; }),
      UnorderedElementsAre("slow_node,n0,", "slow_node,n1,", "slow_node,n2,", "slow_node,n3,"));
}

TEST(Attribution, TellsARankFromItsNode) {
  const auto rank_3 = [](int one, int other) { return one == 3 || other == 3; };
  for (const auto& [nodes, ranks] : {std::pair(1, 4), {1, 8}, {2, 2}, {2, 4}, {5, 2}})
    EXPECT_THAT(rows(nodes, ranks, rank_3), ElementsAre("slow_rank,rank 3,")) << nodes << ranks;
  EXPECT_THAT(rows(2, 8, [](int one, int other) { return one == 3 && other >= 8; }),
              ElementsAre("slow_rank,rank 3,"));
  EXPECT_THAT(rows(4, 4, [](int one, int other) { return one < 4 && other >= 4; }),
              ElementsAre("slow_node,n0,"));
  EXPECT_THAT(rows(4, 4, [](int, int other) { return other < 4; }), ElementsAre("slow_node,n0,"));
  EXPECT_THAT(rows(4, 2, [](int one, int other) { return one < 2 && other >= 6; }),
              ElementsAre("slow_link,n0,n3"));
  EXPECT_THAT(rows(2, 4, [](int one, int other) { return one == 1 && other == 2; }),
              ElementsAre("slow_link,rank 1,rank 2"));
}

TEST(Attribution, ALinkHasOneRowOverAllSizes) {
  const auto share = [](int one, int other) { return one == 2 && other == 5 ? 0.5 : 1; };
  Fabric fabric = Cluster{.noise = 0, .share = share}.fabric(1);
  fabric.groups[{"nccl", 64, {.network = true}}] = only_group(fabric);
  EXPECT_THAT(rows(fabric), ElementsAre("slow_link,n2,n5"));
  fabric.corruptions.push_back({5, 2, "element 7"});
  EXPECT_THAT(rows(fabric), ElementsAre("wrong_data,rank 5,rank 2"));
}

TEST(Expectation, CatchesAClusterThatIsSlowEverywhere) {
  for (const auto expected : {&LinkGroup::stated_gbs, &LinkGroup::earlier_gbs}) {
    Fabric fabric = Cluster{}.fabric(1);
    only_group(fabric).*expected = 41;
    EXPECT_THAT(rows(fabric), IsEmpty());
    only_group(fabric).*expected = 60;
    EXPECT_THAT(rows(fabric), AllOf(testing::SizeIs(8), testing::Each(HasSubstr("slow_node"))));
    EXPECT_EQ(diagnose(fabric).findings[0].expected_gbs, 60);
  }
  Fabric two = Cluster{.nodes = 2, .ranks_per_node = 2}.fabric(1);
  two.groups.rbegin()->second.stated_gbs = 60;
  EXPECT_THAT(rows(two), ElementsAre("slow_link,n0,n1"));
}

TEST(Expectation, AllowsForDriftBetweenRuns) {
  Fabric fabric = Cluster{}.fabric(1);
  only_group(fabric).drifts = true;
  only_group(fabric).earlier_gbs = 60;
  EXPECT_THAT(rows(fabric), IsEmpty());
  only_group(fabric).earlier_gbs = 160;
  EXPECT_THAT(rows(fabric), testing::SizeIs(8));
}

TEST(PeerAccess, IsMissedOnlyWhereNeighboursHaveIt) {
  Fabric fabric = Cluster{.nodes = 1, .ranks_per_node = 4, .noise = 0}.fabric(1);
  only_group(fabric).links[0].peer_access = false;
  EXPECT_THAT(rows(fabric), ElementsAre("slow_link,rank 0,rank 1"));
  EXPECT_THAT(diagnose(fabric).findings[0].detail, HasSubstr("no peer access"));
  for (Link& link : only_group(fabric).links) link.peer_access = false;
  EXPECT_THAT(rows(fabric), IsEmpty());
}

}  // namespace
}  // namespace moebench::test
