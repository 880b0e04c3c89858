#include <set>

#include "bench/health/schedule.hpp"
#include "support/fixtures.hpp"

namespace moebench::test {
namespace {

struct Played {
  int rounds = 0;
  std::set<std::pair<int, int>> rank_pairs;
  std::set<std::pair<int, int>> node_pairs;
  /// Each rank's links to other nodes.
  std::vector<int> outward;
};

/// Fails the test unless partners agree and no pair meets twice.
Played play(const std::vector<int>& sizes, std::size_t peers = 1000) {
  std::vector<std::vector<int>> nodes(sizes.size());
  std::vector<std::pair<int, int>> bindings;
  for (int node = 0; std::cmp_less(node, sizes.size()); ++node) {
    for (int local = 0; local < sizes[node]; ++local) {
      nodes[node].push_back(static_cast<int>(bindings.size()));
      bindings.emplace_back(node, local);
    }
  }
  const HealthSchedule schedule(nodes, peers, 1);
  Played played{.rounds = schedule.rounds(), .outward = std::vector<int>(bindings.size())};
  for (int round = 0; round < played.rounds; ++round) {
    for (int rank = 0; std::cmp_less(rank, bindings.size()); ++rank) {
      const int peer = schedule.partner(bindings[rank].first, bindings[rank].second, round);
      if (peer < 0) continue;
      EXPECT_EQ(schedule.partner(bindings[peer].first, bindings[peer].second, round), rank);
      const bool crosses = bindings[rank].first != bindings[peer].first;
      EXPECT_EQ(schedule.crosses_nodes(round), crosses);
      played.outward[rank] += crosses ? 1 : 0;
      if (rank > peer) continue;
      EXPECT_TRUE(played.rank_pairs.emplace(rank, peer).second);
      if (crosses) played.node_pairs.emplace(bindings[rank].first, bindings[peer].first);
    }
  }
  return played;
}

TEST(Schedule, OnOneNodeAllRanksMeet) {
  for (const int ranks : {2, 3, 8, 33}) {
    const Played played = play({ranks});
    EXPECT_EQ(played.rank_pairs.size(), ranks * (ranks - 1) / 2);
    EXPECT_LE(played.rounds, ranks);
  }
}

TEST(Schedule, AllNodesMeetInLinearRoundsAndEveryRankTakesPart) {
  for (const int nodes : {2, 3, 4, 9, 64}) {
    for (const int ranks : {1, 2, 3, 8}) {
      const Played played = play(std::vector(nodes, ranks));
      EXPECT_EQ(played.node_pairs.size(), nodes * (nodes - 1) / 2);
      EXPECT_LE(played.rounds, nodes + 8 * ranks);
      EXPECT_THAT(played.outward, testing::Each(testing::Ge(std::min(3, ranks * (nodes - 1)))))
          << nodes << " x " << ranks;
    }
  }
}

TEST(Schedule, NodesMayDifferInSize) {
  const Played played = play({3, 1, 4, 2, 4});
  EXPECT_EQ(played.node_pairs.size(), 10);
  EXPECT_THAT(played.outward, testing::Each(testing::Ge(3)));
}

TEST(Schedule, PeersLimitTheRounds) {
  EXPECT_EQ(play(std::vector(100, 1), 7).rounds, 7);
  EXPECT_EQ(play({100}, 7).rounds, 7);
}

}  // namespace
}  // namespace moebench::test
