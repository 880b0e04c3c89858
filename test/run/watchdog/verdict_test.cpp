#include "run/watchdog/verdict.hpp"

#include "support/fixtures.hpp"

namespace moebench::watch {
namespace {

using ::testing::HasSubstr;

/// Ranks that have stood for 10 s in step 9 of one experiment, 4 to a host.
std::vector<RankState> waiting(int ranks) {
  std::vector<RankState> all;
  for (int rank = 0; rank < ranks; ++rank) {
    RankState one{rank, Condition::busy, 10, true, {5, 9, 0, Phase::lining_up, {'c'}}};
    fmt::format_to(one.host.data(), "n{}", rank / 4);
    all.push_back(one);
  }
  return all;
}

void place(RankState& one, int team, std::uint64_t step, Phase phase) {
  one.position = {5, step, team, phase, {'c'}};
}

TEST(Verdict, NamesTheRanksThatAreBehind) {
  auto all = waiting(4096);
  for (const int rank : {17, 18, 4000}) place(all[rank], 0, 8, Phase::preparing);
  EXPECT_THAT(explain({}, all, 10),
              HasSubstr("no progress for 10 s in case 'c', phase 'preparing inputs': ranks "
                        "17-18,4000 on n1000, n4 did not arrive"));
}

TEST(Verdict, ComparesStepsOnlyWithinATeamAndIgnoresThoseThatSitOut) {
  auto all = waiting(6);
  place(all[0], -1, 2, Phase::resting);
  place(all[1], -1, 2, Phase::resting);
  place(all[2], 2, 40, Phase::checking);
  place(all[3], 2, 41, Phase::lining_up);
  place(all[4], 4, 7, Phase::lining_up);
  place(all[5], 4, 6, Phase::preparing);
  EXPECT_THAT(explain({}, all, 10), HasSubstr(": ranks 2,5 on n0, n1 did not arrive"));
}

TEST(Verdict, BlamesNobodyWhereAllAreInOneCall) {
  EXPECT_THAT(explain({}, waiting(3), 10),
              HasSubstr("ranks 0-2 on n0 entered it and did not come out"));
}

TEST(Verdict, OneMovingRankKeepsTheRunAliveAndAFinishedOrSilentOneDoesNot) {
  auto all = waiting(3);
  EXPECT_EQ(seconds_left(all, 10), 0);
  all[2].idle_seconds = 1;
  EXPECT_EQ(seconds_left(all, 10), 9);
  all[2].condition = Condition::done;
  EXPECT_EQ(seconds_left(all, 10), 0);
  all[2] = {2, Condition::silent};
  EXPECT_EQ(seconds_left(all, 10), 0);
}

TEST(Verdict, ARankThatSitsOutTrustsRanksThatItCannotSee) {
  auto all = waiting(2);
  all[1] = {1};
  EXPECT_EQ(seconds_left(all, 10), 0);
  place(all[0], -1, 2, Phase::resting);
  EXPECT_GT(seconds_left(all, 10), 0);
  all[0].condition = Condition::stopped;
  EXPECT_EQ(seconds_left(all, 10), 0);
}

}  // namespace
}  // namespace moebench::watch
