// Prints how often `compare` errs on simulated samples: compare_error_rates [COMPARISONS
// [SCENARIO...]]
#include <algorithm>
#include <cstdio>
#include <set>

#include "base/error.hpp"
#include "base/units.hpp"
#include "simulation.hpp"

namespace moebench::test {
namespace {

ExitStatus print_rates(std::size_t comparisons, const std::set<std::string>& chosen) {
  const std::vector<std::pair<const char*, Scenario>> scenarios{
      {"7 samples", {.samples = 7}},
      {"8 samples", {.samples = 8}},
      {"9 samples", {.samples = 9}},
      {"10 samples", {.samples = 10}},
      {"12 samples", {.samples = 12}},
      {"15 samples", {.samples = 15}},
      {"30 samples", {.samples = 30}},
      {"1 case, 7 samples", {.cases = 1, .samples = 7}},
      {"5 cases, 7 samples", {.cases = 5, .samples = 7}},
      {"skewed", {.shape = Shape::skewed}},
      {"skewed, 30 samples", {.samples = 30, .shape = Shape::skewed}},
      {"spiky", {.shape = Shape::spiky}},
      {"spiky, 30 samples", {.samples = 30, .shape = Shape::spiky}},
      {"two speeds", {.shape = Shape::two_speeds}},
      {"two speeds, 30 samples", {.samples = 30, .shape = Shape::two_speeds}},
      {"20% noise", {.noise = 0.2}},
      {"20% skewed, 7 samples", {.samples = 7, .shape = Shape::skewed, .noise = 0.2}},
      {"1% to 9% noise", {.noise_range = 3}},
      {"5 cases of 15% noise", {.wild_cases = 5}},
      {"3 runs, no spread", {.runs = 3}},
      {"3 runs, cases spread 1%", {.runs = 3, .case_spread = 0.01}},
      {"3 runs, cases spread 5%", {.runs = 3, .case_spread = 0.05}},
      {"3 runs, runs spread 5%", {.runs = 3, .run_spread = 0.05}},
      {"3 runs, both spread 5%", {.runs = 3, .case_spread = 0.05, .run_spread = 0.05}},
      {"2 runs, no spread", {.runs = 2}},
      {"2 runs, both spread 5%", {.runs = 2, .case_spread = 0.05, .run_spread = 0.05}},
      {"5 runs, both spread 1%", {.runs = 5, .case_spread = 0.01, .run_spread = 0.01}},
      {"1 case, 3 runs, spread 5%", {.cases = 1, .runs = 3, .case_spread = 0.05}},
      {"5 cases, 3 runs, spread 5%", {.cases = 5, .runs = 3, .case_spread = 0.05}}};
  std::puts("Unless said: 200 cases, 10 samples, 3% normal noise, one run a side.");
  std::printf("%-28s %14s %8s %8s\n", "scenario", "false alarms %", "found %", "same %");
  for (const auto& [name, scenario] : scenarios) {
    if (!chosen.empty() && !chosen.contains(name)) continue;
    const Rates rates = simulate(scenario, comparisons);
    std::printf("%-28s %14.2f %8.2f %8.1f\n", name, 100 * rates.false_alarms, 100 * rates.found,
                100 * rates.same);
  }
  return ExitStatus::success;
}

}  // namespace
}  // namespace moebench::test

int main(int argc, char** argv) {
  using namespace moebench;
  return static_cast<int>(guarded([&] {
    return test::print_rates(parse_count(argc > 1 ? argv[1] : "5000", "COMPARISONS", 1, gib),
                             {argv + std::min(argc, 2), argv + argc});
  }));
}
