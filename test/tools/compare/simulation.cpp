#include "simulation.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/random.hpp"
#include "tools/compare/statistics.hpp"

namespace moebench::test {
namespace {

double exponential(Random& random) { return -std::log1p(-random.unit()); }

double normal(Random& random) {
  const double radius = std::sqrt(2 * exponential(random));
  return radius * std::cos(2 * std::numbers::pi * random.unit());
}

double draw_time(Random& random, Shape shape, double noise) {
  if (shape == Shape::skewed) return 1 + noise * (exponential(random) - 1);
  const double time = std::exp(noise * normal(random));
  if (shape == Shape::two_speeds) return random.unit() < 0.3 ? 1.5 * time : time;
  return shape == Shape::spiky && random.unit() < 0.05 ? time * (1 + 4 * random.unit()) : time;
}

std::vector<TimingPair> draw_equal_sides(const Scenario& scenario, Random& random) {
  std::vector<double> shifts(2 * scenario.runs);
  for (double& shift : shifts) shift = scenario.run_spread * normal(random);
  std::vector<TimingPair> cases(scenario.cases);
  std::vector<double> times(scenario.samples);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const double noise = scenario.noise * std::pow(scenario.noise_range, 2 * random.unit() - 1) *
                         (i + scenario.wild_cases >= cases.size() ? 5 : 1);
    for (std::size_t run = 0; run < shifts.size(); ++run) {
      const double level = static_cast<double>(i + 1) *
                           std::exp(shifts[run] + scenario.case_spread * normal(random));
      for (double& time : times) time = level * draw_time(random, scenario.shape, noise);
      cases[i][run % 2].push_back(summarise_times(times, run / 2));
    }
  }
  return cases;
}

}  // namespace

Rates simulate(const Scenario& scenario, std::size_t comparisons) {
  constexpr double tolerance = 5;
  const double one = 1 / static_cast<double>(comparisons);
  Random random(seed_from(scenario.cases, scenario.samples, scenario.runs));
  Rates rates;
  for (std::size_t comparison = 0; comparison < comparisons; ++comparison) {
    std::vector<TimingPair> cases = draw_equal_sides(scenario, random);
    bool alarm = false;
    for (const Judgement& judgement : judge_timings(cases, tolerance)) {
      alarm = alarm || judgement.change == Change::slower || judgement.change == Change::faster;
      if (judgement.change == Change::same) rates.same += one / static_cast<double>(cases.size());
    }
    if (alarm) rates.false_alarms += one;
    for (Timing& run : cases[0][1]) {
      run.median *= 1.1;
      run.centre += std::log(1.1);
    }
    if (judge_timings(cases, tolerance)[0].change == Change::slower) rates.found += one;
  }
  return rates;
}

}  // namespace moebench::test
