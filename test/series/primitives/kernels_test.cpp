#include <atomic>
#include <cmath>
#include <numbers>

#include "kernels/cpu/targets.hpp"
#include "kernels/series/cpu_series.hpp"
#include "kernels/series/inputs.hpp"
#include "kernels/series/reference.hpp"
#include "support/fixtures.hpp"

namespace moebench::test {
namespace {

using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::Optional;

/// Buffers have their exact sizes, so that a sanitizer sees an overrun.
void expect_agreement(const SeriesProblem& problem, const std::vector<float>& input) {
  const std::vector<double> expected = reference_values(problem, input);
  std::vector<double> statistics(problem.statistics_count());
  std::vector<float> windows(problem.windows_count());
  ThreadPool pool(3);
  cpu::for_each_simd_target([&] {
    spoil({statistics, windows});
    run_on_cpu(problem, input, {statistics, windows}, pool);
    EXPECT_EQ(first_disagreement(problem, expected, {statistics, windows}).value_or(""), "")
        << name_in(primitive_names, problem.primitive) << " " << problem.shape.text() << ", window "
        << problem.window << ", " << cpu::simd_target();
  });
}

std::vector<float> input_for(const SeriesProblem& problem, InputKind kind) {
  std::vector<float> input(problem.input_count());
  fill_input(problem, kind, problem.shape.length, input);
  return input;
}

void expect_agreement_on_every_kind(const SeriesProblem& problem) {
  for (const auto& [kind, name] : input_kind_names) {
    SCOPED_TRACE(name);
    expect_agreement(problem, input_for(problem, kind));
  }
}

TEST(Reference, MatchesValuesWorkedOutOnPaper) {
  const std::vector<float> values{1, -2, 3, 2, 4, 9};
  EXPECT_THAT(reference_values({Primitive::realized_fused, {1, 3}}, values),
              ElementsAre(14, DoubleNear(4 * std::numbers::pi, 1e-12), 98, 4, 10));
  EXPECT_THAT(reference_values({Primitive::rolling_sumsq, {2, 3}, 2}, values),
              ElementsAre(5, 13, 20, 97));
  EXPECT_THAT(
      reference_values({Primitive::regression_stats, {1, 3}}, std::vector<float>{1, 2, 3, 2, 4, 9}),
      ElementsAre(2, 5, 2, 7, 26));
  // e = 0, -3; h = 1 + 0.75 * 4.5, then 1 + 0.5 * 4.375.
  const double likelihood =
      std::log(2 * std::numbers::pi) + (std::log(4.375 * 3.1875) + 9 / 3.1875) / 2;
  EXPECT_THAT(reference_values({Primitive::garch_nll, {1, 2}, 30, {{1, 1, 0.25F, 0.5F}}}, values),
              ElementsAre(DoubleNear(likelihood, 1e-12)));
}

TEST(Agreement, NamesTheFirstValueBeyondTheTolerance) {
  const SeriesProblem problem{Primitive::rolling_sumsq, {2, 3}, 2};
  const std::vector<double> expected{5, 13, 20, 1e-20};
  std::vector<float> found{5, 13.0001F, 20, 1e-20F};
  EXPECT_EQ(first_disagreement(problem, expected, {{}, found}), std::nullopt);
  found[3] = 1.00002e-20F;
  EXPECT_THAT(first_disagreement(problem, expected, {{}, found}),
              Optional(HasSubstr("series 1, element 1: expected 1e-20, found 1.0000")));
  spoil({{}, found});
  EXPECT_THAT(first_disagreement(problem, expected, {{}, found}), Optional(HasSubstr("found nan")));
}

TEST(Kernels, AgreeAtOddShapesOnEveryTarget) {
  for (const Primitive primitive : values_in(primitive_names)) {
    for (std::size_t length = shortest_length(primitive); length < 70; ++length)
      expect_agreement_on_every_kind(standard_problem(primitive, {3, length}));
    for (const SeriesShape shape : {SeriesShape{1, 257}, {67, 391}, {5, 1069}, {2, 3901}})
      expect_agreement_on_every_kind(standard_problem(primitive, shape));
  }
}

TEST(Kernels, AgreeOnFewLongSeries) {
  for (const Primitive primitive : values_in(primitive_names)) {
    SeriesProblem problem = standard_problem(primitive, {2, 32769});
    expect_agreement(problem, input_for(problem, InputKind::returns));
    problem.shape = {1, 1'100'003};
    if (primitive == Primitive::garch_nll) problem.parameters = {problem.parameters[3]};
    for (const InputKind kind : {InputKind::offset, InputKind::spikes})
      expect_agreement(problem, input_for(problem, kind));
  }
}

TEST(Kernels, AgreeWhereFp32PowersOverflowOrVanish) {
  for (const Primitive primitive : values_in(primitive_names)) {
    const SeriesProblem problem = standard_problem(primitive, {2, 300});
    for (const float scale : {0.0F, 1e-18F, 1e-9F, 1e12F, 1e25F}) {
      std::vector<float> input = input_for(problem, InputKind::returns);
      for (float& value : input) value *= scale;
      expect_agreement(problem, input);
    }
  }
}

TEST(Kernels, RoundingDoesNotPileUpOnAConstantSeries) {
  for (const Primitive primitive : values_in(primitive_names)) {
    const SeriesProblem problem = standard_problem(primitive, {1, 20011});
    for (const float value : {0.1F, 0.23F, -1.7F})
      expect_agreement(problem, std::vector<float>(problem.input_count(), value));
  }
}

TEST(Rolling, TakesAnyWindow) {
  for (const std::size_t window : {1, 2, 7, 16, 29, 31, 97, 511, 512, 513, 1500, 2490, 2500})
    expect_agreement_on_every_kind({Primitive::rolling_sumsq, {2, 2500}, window});
}

TEST(Rolling, ForgetsAHugeValueAsItLeaves) {
  for (const std::size_t window : {30, 600}) {
    std::vector<float> input(3000, 0.5F);
    input[700] = 1e30F;
    std::vector<float> sums(input.size() - window + 1);
    ThreadPool pool(1);
    run_on_cpu({Primitive::rolling_sumsq, {1, input.size()}, window}, input, {{}, sums}, pool);
    EXPECT_TRUE(std::isinf(sums[700]));
    EXPECT_THAT(std::span(sums).subspan(701), Each(static_cast<float>(window) / 4));
  }
}

TEST(Garch, TakesAnyNumberOfSetsAndThoseAtTheEdge) {
  SeriesProblem problem = standard_problem(Primitive::garch_nll, {3, 2000});
  problem.parameters.resize(37);
  expect_agreement_on_every_kind(problem);
  for (const GarchParameters set : {GarchParameters{0, 0, 0.06F, 0.94F},
                                    {0, 1e-3F, 0, 0.9999F},
                                    {0, 1e-12F, 0.1F, 0.85F},
                                    {1e4F, 1e6F, 0, 0},
                                    {0, 0.01F, 0.3F, 1.01F}}) {
    problem.parameters = {set};
    expect_agreement_on_every_kind(problem);
  }
}

TEST(Threads, ChangeNoBitOfTheOutput) {
  for (const Primitive primitive : values_in(primitive_names)) {
    const SeriesProblem problem = standard_problem(primitive, {3, 70001});
    const std::vector<float> input = input_for(problem, InputKind::returns);
    const auto output_with = [&](std::size_t threads) {
      std::pair output{std::vector<double>(problem.statistics_count()),
                       std::vector<float>(problem.windows_count())};
      ThreadPool pool(threads);
      run_on_cpu(problem, input, {output.first, output.second}, pool);
      return output;
    };
    EXPECT_TRUE(output_with(1) == output_with(5));
  }
}

TEST(Kernels, AddressesChangeNoBitOfTheOutput) {
  ThreadPool pool(1);
  for (const Primitive primitive : values_in(primitive_names)) {
    for (const std::size_t length : {39, 5003}) {
      const SeriesProblem problem = standard_problem(primitive, {2, length});
      const std::vector<float> input = input_for(problem, InputKind::returns);
      const auto output_at = [&](std::size_t offset) {
        std::vector<float> moved(offset);
        moved.insert(moved.end(), input.begin(), input.end());
        std::vector<double> values(problem.statistics_count());
        std::vector<float> room(offset + problem.windows_count());
        const std::span<float> windows = std::span(room).subspan(offset);
        run_on_cpu(problem, std::span(moved).subspan(offset), {values, windows}, pool);
        values.insert(values.end(), windows.begin(), windows.end());
        return values;
      };
      cpu::for_each_simd_target([&] {
        for (std::size_t offset = 1; offset < 16; ++offset)
          EXPECT_TRUE(output_at(offset) == output_at(0))
              << name_in(primitive_names, primitive) << ", " << cpu::simd_target();
      });
    }
  }
}

TEST(Threads, HandleEachItemOnceInEveryJob) {
  ThreadPool pool(4);
  for (std::size_t items = 0; items < 300; ++items) {
    std::vector<int> visits(items);
    for (std::size_t i = 0; i < items % 3; ++i) pool.start_polling();
    pool.run(items, items % 4, [&](std::size_t first, std::size_t end) {
      for (std::size_t i = first; i < end; ++i) ++visits[i];
    });
    EXPECT_THAT(visits, Each(1));
  }
}

TEST(Threads, AllTakePart) {
  // No share ends before all three have begun, which takes three threads.
  std::atomic<int> begun = 0;
  ThreadPool pool(3);
  pool.run(3, 1, [&](std::size_t /*first*/, std::size_t /*end*/) {
    for (++begun; begun < 3;) std::this_thread::yield();
  });
  EXPECT_EQ(begun, 3);
}

}  // namespace
}  // namespace moebench::test
