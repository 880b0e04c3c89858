#include <cmath>

#include "simulation.hpp"
#include "support/fixtures.hpp"
#include "tools/compare/statistics.hpp"

namespace moebench::test {
namespace {

using Times = std::vector<double>;

Times around(double level, double step = 0.002) {
  Times times;
  for (int i = -5; i <= 5; ++i) times.push_back(level * (1 + step * i));
  return times;
}

Judgement judge(const std::vector<Times>& base, const std::vector<Times>& fresh,
                double tolerance = 5) {
  TimingPair pair;
  for (const Times& times : base) pair[0].push_back(summarise_times(times, pair[0].size()));
  for (const Times& times : fresh) pair[1].push_back(summarise_times(times, pair[1].size()));
  return judge_timings({&pair, 1}, tolerance)[0];
}

TEST(CompareMath, AgreesWithThePrintedTables) {
  EXPECT_NEAR(t_limit(0.05, 1), 12.706, 0.001);
  EXPECT_NEAR(t_limit(0.01, 12), 3.055, 0.001);
  EXPECT_NEAR(t_limit(0.001, 4), 8.610, 0.001);
  EXPECT_NEAR(t_limit(0.001, 120), 3.373, 0.001);
  EXPECT_NEAR(f_tail(3.326, 5, 10), 0.05, 0.0001);
}

TEST(Judge, GivesWelchsIntervalForOneCase) {
  const Times base{std::exp(-0.01), 1, std::exp(0.01)};
  const Judgement judgement = judge({base}, {{2 * base[0], 2, 2 * base[2]}});
  EXPECT_DOUBLE_EQ(judgement.ratio, 2);
  // 5.598 is t for 0.5% and 4 degrees of freedom.
  EXPECT_NEAR(std::log(judgement.interval.high / 2), 5.598 * 0.01 * std::sqrt(2.0 / 3), 1e-5);
  EXPECT_NEAR(judgement.interval.low * judgement.interval.high, 4, 1e-9);
}

TEST(Judge, AChangeMustBeBothClearAndBeyondTheTolerance) {
  EXPECT_EQ(judge({around(100)}, {around(108)}).change, Change::slower);
  EXPECT_EQ(judge({around(108)}, {around(100)}).change, Change::faster);
  EXPECT_EQ(judge({around(100)}, {around(103)}).change, Change::same);
  EXPECT_EQ(judge({around(100)}, {around(103)}, 2).change, Change::slower);
  EXPECT_EQ(judge({around(100)}, {around(100)}, 0).change, Change::same);
  EXPECT_EQ(judge({around(100, 0.08)}, {around(108, 0.08)}).change, Change::too_noisy);
  EXPECT_EQ(judge({around(100, 0.08)}, {around(100, 0.08)}).change, Change::too_noisy);
}

TEST(Judge, StallsNeitherMakeNorHideAChange) {
  Times stalled = around(100);
  stalled.insert(stalled.end(), {900, 5000});
  EXPECT_EQ(judge({around(100)}, {stalled}).change, Change::same);
  EXPECT_EQ(judge({stalled}, {around(110)}).change, Change::slower);
}

TEST(Judge, TheSpreadBetweenRunsCounts) {
  EXPECT_EQ(judge({around(100)}, {around(110)}).change, Change::slower);
  EXPECT_EQ(judge({around(100), around(90), around(112)}, {around(110)}).change, Change::too_noisy);
  EXPECT_EQ(judge({around(100), around(99.5), around(100.4)}, {around(110)}).change,
            Change::slower);
  EXPECT_EQ(judge({Times{100}, Times{90}, Times{112}}, {Times{110}}).change, Change::too_noisy);
}

TEST(Judge, SingleValuesAreJudgedOnTheToleranceAlone) {
  EXPECT_EQ(judge({Times{100}}, {Times{105}}).change, Change::same);
  EXPECT_EQ(judge({Times{100}}, {Times{105.1}}).change, Change::slower);
  EXPECT_EQ(judge({Times{100}}, {around(94, 0.08)}).change, Change::faster);
  EXPECT_TRUE(std::isnan(judge({Times{100}}, {around(100)}).interval.low));
}

TEST(Judge, LeavesOutWhatIsNoTime) {
  EXPECT_EQ(summarise_times(Times{0, -1, NAN, INFINITY, 3}).samples, 1);
  EXPECT_EQ(judge({Times(9, 4)}, {Times(9, 5)}).change, Change::slower);
  EXPECT_EQ(judge({Times(9, 4)}, {Times(9, 4)}).change, Change::same);
}

TEST(Simulated, FewFalseAlarmsAmong200AndASlowdownIsFound) {
  for (const std::size_t samples : {10, 30}) {
    const Rates rates = simulate({.samples = samples}, 1500);
    EXPECT_LT(rates.false_alarms, 0.01) << samples;
    EXPECT_GE(rates.found, 0.99) << samples;
    EXPECT_GT(rates.same, 0.98) << samples;
  }
}

// With 7 samples a side no test can find 99% at this rate of false alarms: even one that knew the
// noise and looked only for slowdowns would find 98%.
TEST(Simulated, SevenSamplesFindMostSlowdowns) {
  const Rates rates = simulate({.samples = 7}, 1500);
  EXPECT_LT(rates.false_alarms, 0.01);
  EXPECT_GT(rates.found, 0.92);
}

TEST(Simulated, SkewAndStallsChangeLittle) {
  for (const Shape shape : {Shape::skewed, Shape::spiky}) {
    const Rates rates = simulate({.samples = 30, .shape = shape}, 500);
    EXPECT_LT(rates.false_alarms, 0.01);
    EXPECT_GE(rates.found, 0.99);
  }
}

TEST(Simulated, UnequalNoiseRaisesNoAlarms) {
  for (const Scenario& scenario : {Scenario{.noise_range = 3}, Scenario{.wild_cases = 5}})
    EXPECT_LT(simulate(scenario, 700).false_alarms, 0.01);
}

TEST(Simulated, TwoSpeedsRaiseNoAlarms) {
  EXPECT_LT(simulate({.samples = 30, .shape = Shape::two_speeds}, 300).false_alarms, 0.01);
}

TEST(Simulated, RepeatedRunsAllowForTheirSpread) {
  EXPECT_GT(simulate({.case_spread = 0.05}, 20).false_alarms, 0.99);
  for (const Scenario& scenario :
       {Scenario{.runs = 3, .case_spread = 0.05}, Scenario{.runs = 3, .run_spread = 0.05}}) {
    EXPECT_LT(simulate(scenario, 500).false_alarms, 0.01);
  }
  EXPECT_GE(simulate({.runs = 5, .case_spread = 0.01, .run_spread = 0.005}, 200).found, 0.99);
}

}  // namespace
}  // namespace moebench::test
