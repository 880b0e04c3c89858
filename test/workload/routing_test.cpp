#include <numeric>
#include <set>

#include "helpers.hpp"
#include "workload/router.hpp"

namespace moebench::test {
namespace {

double per_token(const std::vector<std::size_t>& counts, std::size_t tokens) {
  return std::accumulate(counts.begin(), counts.end(), 0.0) / static_cast<double>(tokens);
}

void expect_valid_and_seeded(const Words& words, std::size_t ranks) {
  SCOPED_TRACE(::testing::PrintToString(words));
  const Words all = words + Words{"--tokens", "50"};
  const Workload workload = workloads(all, nodes_of(ranks)).back();
  const std::size_t topk = workload.shape.topk;
  const auto ids = workload.route(ranks - 1, 3);
  ASSERT_EQ(ids.size(), 50 * topk);
  for (std::size_t at = 0; at < ids.size(); at += topk) {
    const auto token = std::span(ids).subspan(at, topk);
    const std::set<std::int32_t> distinct(token.begin(), token.end());
    ASSERT_EQ(distinct.size(), topk);
    ASSERT_GE(*distinct.begin(), 0);
    ASSERT_LT(*distinct.rbegin(), workload.shape.experts);
  }
  EXPECT_EQ(ids, workloads(all, nodes_of(ranks)).back().route(ranks - 1, 3));
  EXPECT_NE(ids, workloads(all, nodes_of(ranks), 2).back().route(ranks - 1, 3));
  EXPECT_NE(ids, workload.route(ranks - 1, 4));
  EXPECT_NE(ids, workload.route(0, 3));
}

TEST(Routing, IdsAreDistinctSeededAndChangeWithRankAndDraw) {
  expect_valid_and_seeded({"--routing", "uniform"}, 8);
  expect_valid_and_seeded({"--experts", "3", "--topk", "3"}, 7);
  expect_valid_and_seeded({"--routing", "gate"}, 2);
  expect_valid_and_seeded({"--routing", "skew:7", "--experts", "60"}, 7);
  expect_valid_and_seeded({"--routing", "skew:2", "--redundant-experts", "33"}, 16);
  expect_valid_and_seeded({"--experts", "8", "--topk", "4", "--routing", "gate"}, 3);
}

TEST(Routing, UniformReachesTheExpectedNumberOfRanks) {
  const Workload workload = workloads({"--routing", "uniform", "--tokens", "32K"})[0];
  const auto traffic = count_traffic(workload.route(0, 0), workload.shape, nodes_of(8));
  EXPECT_NEAR(per_token(traffic.tokens_to_rank, workload.tokens), 5.29, 0.02);
  EXPECT_LT(skew(slot_loads(workload, 8)), 1.05);
}

TEST(Gate, ScoresGroupsAsTheModelDoes) {
  Model model{"m", 1, 6, 2, {.groups = 3, .kept_groups = 1, .scoring = "sigmoid"}};
  const std::vector<double> logits{4, -4, 1, 2, 3, -1};
  EXPECT_THAT(apply_gate(model, logits), ElementsAre(3, 2));
  model.gate.scoring = "softmax";
  EXPECT_THAT(apply_gate(model, logits), ElementsAre(0, 1));
  model.gate = {.groups = 3, .kept_groups = 2, .scored_experts = 1, .scoring = "sigmoid"};
  EXPECT_THAT(apply_gate(model, logits), ElementsAre(0, 4));
  model.gate.scoring = "tanh";
  EXPECT_THAT(refusal([&] { gate_router(model, 1); }), HasSubstr("'tanh'"));
}

TEST(Gate, KeepsEveryTokenInFourGroupsAndFavoursNoExpert) {
  const Workload workload = workloads({"--tokens", "32K"})[0];
  const auto ids = workload.route(0, 0);
  std::size_t most_groups = 0;
  for (std::size_t at = 0; at < ids.size(); at += 8) {
    std::set<int> groups;
    for (std::size_t k = 0; k < 8; ++k) groups.insert(ids[at + k] / 32);
    most_groups = std::max(most_groups, groups.size());
  }
  EXPECT_EQ(most_groups, 4);
  EXPECT_LT(skew(slot_loads(workload, 8)), 1.05);
}

TEST(Routing, RanksCanBeUnevenOrEmptyAndSelectionsDropped) {
  const Words words{"--tokens", "1000", "--uneven-tokens", "60", "--empty-ranks", "0,5-7"};
  const Workload whole = workloads(words)[0];
  const Workload holed = workloads(words + Words{"--dropped", "25%"})[0];
  EXPECT_EQ(holed.routing, "gate uneven=60% empty=0,5-7 dropped=25%");
  std::multiset<std::size_t> counts;
  for (std::size_t rank = 0; rank < 8; ++rank) counts.insert(holed.tokens_of(rank));
  EXPECT_THAT(counts, ElementsAre(0, 0, 0, 0, 400, 600, 800, 1000));
  EXPECT_TRUE(holed.route(6, 0).empty());

  const auto kept = whole.route(1, 0);
  const auto ids = holed.route(1, 0);
  double dropped = 0;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    ASSERT_TRUE(ids[i] == -1 || ids[i] == kept[i]);
    dropped += ids[i] == -1 ? 1 : 0;
  }
  EXPECT_NEAR(dropped / static_cast<double>(ids.size()), 0.25, 0.03);
}

TEST(Traffic, CountsAreExactOnInterleavedNodes) {
  // Ranks hold the slots 0-1, 2-3, 4 and 5.
  const MoeShape shape{.hidden = 5, .experts = 6, .topk = 3};
  const std::vector<int> node_of{0, 1, 0, 1};
  const std::vector<std::int32_t> ids{0, 1, 4, 2, -1, 5, -1, -1, -1, 3, 2, 0};
  const SourceTraffic traffic = count_traffic(ids, shape, node_of);
  EXPECT_EQ(traffic.tokens, 4);
  EXPECT_EQ(traffic.selections, 8);
  EXPECT_THAT(traffic.selections_to_expert, ElementsAre(2, 1, 2, 1, 1, 1));
  EXPECT_THAT(traffic.selections_to_rank, ElementsAre(3, 3, 1, 1));
  EXPECT_THAT(traffic.tokens_to_rank, ElementsAre(2, 2, 1, 1));
  EXPECT_THAT(traffic.tokens_to_node, ElementsAre(2, 2));

  Words bytes;
  for (const auto& convention : convention_bytes(traffic, 7, shape, 10, 2, node_of)) {
    bytes.push_back(fmt::format("{} {}", convention.key, convention.bytes));
  }
  EXPECT_THAT(bytes, ElementsAre("tokens_topk 120", "selections_plus16 208", "rank_dedup 70",
                                 "node_dedup 40", "min_ranks_topk 120", "remote_ranks 50",
                                 "remote_nodes 20"));
}

TEST(Traffic, ACounterForgetsTheSourceBefore) {
  const std::vector<int> node_of{0, 1, 0, 1};
  TrafficCounter counter({.experts = 6, .topk = 2}, node_of);
  counter.count(std::vector<std::int32_t>{0, 2, 4, 5});
  const SourceTraffic& traffic = counter.count(std::vector<std::int32_t>{5, 3});
  EXPECT_THAT(traffic.selections_to_expert, ElementsAre(0, 0, 0, 1, 0, 1));
  EXPECT_THAT(traffic.selections_to_rank, ElementsAre(0, 1, 0, 1));
  EXPECT_THAT(traffic.tokens_to_rank, ElementsAre(0, 1, 0, 1));
  EXPECT_THAT(traffic.tokens_to_node, ElementsAre(0, 1));
  EXPECT_THAT(traffic.reached_ranks, ElementsAre(3, 1));
  EXPECT_THAT(traffic.reached_nodes, ElementsAre(1));
}

TEST(Workloads, UnevenTokensThatChangeNothingAreRefused) {
  EXPECT_THAT(refusal_of({"--uneven-tokens", "50"}, 1), HasSubstr("has no effect"));
  EXPECT_THAT(refusal_of({"--uneven-tokens", "10", "--tokens", "4"}), HasSubstr("has no effect"));
  EXPECT_EQ(workloads({"--uneven-tokens", "10", "--tokens", "4,5"}, nodes_of(2))[1].all_tokens(),
            9);
}

TEST(Traffic, RanksMayOutnumberExperts) {
  const std::vector<std::int32_t> ids{1, 0, 1, -1};
  const auto traffic = count_traffic(ids, {.hidden = 1, .experts = 2, .topk = 2}, nodes_of(4, 2));
  EXPECT_THAT(traffic.tokens_to_rank, ElementsAre(1, 2, 0, 0));
  EXPECT_THAT(traffic.tokens_to_node, ElementsAre(2, 0));
}

}  // namespace
}  // namespace moebench::test
