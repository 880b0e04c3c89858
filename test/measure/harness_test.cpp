#include "measure/harness.hpp"

#include "base/statistics.hpp"
#include "fakes.hpp"
#include "measure/progress.hpp"
#include "measure/sampler.hpp"
#include "record/keys.hpp"
#include "support/fixtures.hpp"

namespace moebench::test {
namespace {

using testing::Each;

double noisy(std::size_t call) { return call % 2 == 0 ? 500 : 1500; }

struct Sampler : testing::Test {
  FakeQueue clock;
  FakeRanks team, together;
  std::string log;
  FakeTrial a{clock, log, 'a'}, b{clock, log, 'b'};
  Sampling sampling{{.case_seconds = 0.3}, 1, 1, 5, team, together, clock};

  StepSamples sample() { return sample_trials(std::array<Trial*, 1>{&a}, sampling)[0][0]; }
  std::size_t count() { return sample().series[keys::time_us].size(); }
};

TEST_F(Sampler, TimesOnlyTheOperationAndDividesByTheBatch) {
  sampling.batch = 4;
  a.time_us = [](std::size_t call) { return call < 2 ? 999 : 10; };
  StepSamples samples = sample();
  EXPECT_EQ(samples.series[keys::time_us], std::vector<double>(7, 10))
      << "steady at once, warm-up left out";
  EXPECT_THAT(samples.series["half_us"], Each(5));
  EXPECT_THAT(samples.series[keys::check_us], Each(500));
}

TEST_F(Sampler, ANoisyCaseGoesOnUntilItsTimeIsUsed) {
  a.time_us = noisy;
  EXPECT_EQ(count(), 100U);
}

TEST_F(Sampler, ASlowCaseStillGetsSevenSamples) {
  a.time_us = [](std::size_t call) { return 1e6 * noisy(call); };
  EXPECT_EQ(count(), 7U);
}

TEST_F(Sampler, StopsOnceTheIntervalIsWithinTwoPercent) {
  // The interval of 9 samples is the first that leaves out the extremes.
  a.time_us = [](std::size_t call) { return call == 3 ? 103 : 100; };
  EXPECT_EQ(count(), 9U);
}

TEST_F(Sampler, SteadinessIsThatOfTheSlowestRankWhileOwnTimesAreStored) {
  std::size_t round = 0;
  team.others = [&](std::span<double> times) { times[0] = noisy(round++); };
  EXPECT_THAT(sample().series[keys::time_us], AllOf(Each(10), testing::SizeIs(150)));
}

TEST_F(Sampler, BackEndsTakeTurnsOnTheSameFreshInputs) {
  sampling.settings.samples = 2;
  sampling.settings.warmup = 1;
  sampling.steps = 2;
  sample_trials(std::array<Trial*, 2>{&a, &b}, sampling);
  EXPECT_EQ(log, "aabbaabbaabb");
  for (std::size_t i = 0; i < 6; ++i) {
    EXPECT_TRUE(a.turns[i].refill);
    EXPECT_EQ(a.turns[i].variant, i / 2);
    EXPECT_EQ(b.turns[i].variant, i / 2);
  }
  EXPECT_EQ(a.checks, 6U);
}

TEST_F(Sampler, WarmKeepsInputsAndFirstChecksOneSample) {
  sampling.settings.cache = Cache::warm;
  sampling.settings.checking = Checking::first;
  a.wrong_call = 2;
  EXPECT_EQ(sample().fault, "rank 5, sample 0, element 3");
  EXPECT_EQ(a.checks, 1U);
  EXPECT_TRUE(a.turns.front().refill);
  EXPECT_FALSE(a.turns.back().refill);
  EXPECT_EQ(a.turns.back().variant, a.turns.front().variant);
}

TEST_F(Sampler, AFaultInTheWarmUpCounts) {
  a.wrong_call = 1;
  EXPECT_EQ(sample().fault, "rank 5, warm-up sample 1, element 3");
}

TEST_F(Sampler, TheHarnessJournalsStepsTotalsFloorsAndSkips) {
  const auto step = [](const char* op, Demand demand) {
    return PlannedCase{{.key = {.op = op}}, demand};
  };
  const auto make = [&](Ranks& /*team*/) {
    auto trial = std::make_unique<FakeTrial>(clock, log, 'c');
    trial->time_us = [](std::size_t call) { return static_cast<double>(call); };
    trial->wrong_call = 3;
    return trial;
  };
  const Candidate skipped{.steps = {step("never", {})}, .skip_reason = "absent"};
  const Candidate both{.steps = {step("out", {4096, 8192}), step("back", {1, 1, 1e6})},
                       .total = CaseRecord{},
                       .make = make};
  const Candidate unknown_link{.steps = {step("far", {4096, 4096, no_value})}, .make = make};
  const std::vector<Experiment> experiments{
      {.candidates = {skipped, both}}, {.colour = -1}, {.candidates = {unknown_link}, .colour = 0}};
  const Scratch scratch;
  Journal journal(scratch.path("j"), {.cases = planned_cases(experiments)});
  run_experiments(experiments, {.samples = 2, .warmup = 0}, together, journal);

  const std::vector<CaseRecord> cases = read_journal(scratch.path("j")).cases;
  ASSERT_EQ(cases.size(), 5U);
  EXPECT_EQ(cases[0].status, Status::skipped);
  EXPECT_EQ(cases[1].status, Status::ok);
  EXPECT_EQ(cases[2].status, Status::wrong);
  EXPECT_EQ(cases[3].status, Status::wrong);
  EXPECT_THAT(cases[3].note, HasSubstr("back: rank 1, sample 1, element 3"));
  EXPECT_THAT(cases[3].series.at(keys::time_us).values, ElementsAre(0 + 1, 2 + 3));
  const Facts& facts = cases[1].facts;
  EXPECT_NEAR(facts.at("floor_us"), (4.096 + 8.192) / facts.at("memory_mixed_GBs"), 1e-9);
  EXPECT_EQ(cases[3].facts.at("floor_us"), facts.at("floor_us") + 1e6);
  EXPECT_FALSE(cases[4].facts.contains("floor_us"));
}

TEST(Progress, EstimatesFromThePaceSoFar) {
  Progress log({9, 0.01, 0.01, 99.98}, false);
  EXPECT_EQ(log.starting(0, "a", 0), "[1/4] a, about 2 min left\n");
  EXPECT_EQ(log.starting(1, "b", 4), "[2/4] b, about 50 s left\n");
  EXPECT_EQ(log.starting(2, "c", 4.1), "") << "a log is not flooded";
  EXPECT_THAT(log.starting(3, "d", 4.2), HasSubstr("[4/4]"));
  EXPECT_THAT(Progress({1}, true).starting(0, "a", 0),
              AllOf(testing::StartsWith("\r"), Not(HasSubstr("\n"))));
}

}  // namespace
}  // namespace moebench::test
