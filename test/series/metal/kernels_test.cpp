// Runs on whichever device the program is linked with: the simulator, or a Mac's GPU.

#include <algorithm>
#include <cmath>
#include <fstream>

#include "kernels/series/reference.hpp"
#include "kernels/series/self_test.hpp"
#include "series/metal/self_test.hpp"
#include "support/fixtures.hpp"

namespace moebench::metal {
namespace {

using testing::StartsWith;

class Gpu : public testing::Test {
 protected:
  void SetUp() override {
    if (!found.device) GTEST_SKIP() << "no GPU here: " << found.reason;
    shaders = std::make_unique<Shaders>(*found.device);
  }

  void expect_agreement(const SeriesProblem& problem,
                        const std::vector<InputKind>& kinds = values_in(input_kind_names)) {
    for (const InputKind kind : kinds) {
      EXPECT_EQ(disagreement_on(*shaders, problem, kind).value_or(""), "")
          << "window " << problem.window;
    }
  }

  /// The statistics or windows, which have been compared with the reference.
  std::vector<double> checked(const SeriesProblem& problem, const std::vector<float>& input) {
    const auto runner = shaders->prepare(problem);
    EXPECT_EQ(input.size(), runner->input().size());
    std::copy(input.begin(), input.end(), runner->input().begin());
    runner->run();
    const SeriesOutput output = runner->output();
    EXPECT_EQ(first_disagreement(problem, reference_values(problem, input), output).value_or(""),
              "");
    if (output.statistics.empty()) return {output.windows.begin(), output.windows.end()};
    return {output.statistics.begin(), output.statistics.end()};
  }

  Found found = find_device();
  std::unique_ptr<Shaders> shaders;
};

TEST_F(Gpu, PassesItsSelfTestFromSource) {
  EXPECT_THAT(self_test(*found.device, Loading::runtime_msl), StartsWith("PASSED"));
}

TEST_F(Gpu, PassesItsSelfTestFromTheMetallib) {
  const std::string verdict = self_test(*found.device, Loading::metallib);
  if (found.device->metallib().empty()) GTEST_SKIP() << verdict;
  EXPECT_THAT(verdict, StartsWith("PASSED"));
}

TEST_F(Gpu, NamesItselfAndTimesACall) {
  const DeviceInfo info = found.device->info();
  EXPECT_THAT(info.name, StartsWith(info.simulated ? "Simulated" : "Apple"));
  EXPECT_GT(info.gpu_cores.value_or(0), 0);
  const SeriesProblem problem{Primitive::realized_fused, {4, 1000}};
  const auto runner = shaders->prepare(problem);
  fill_input(problem, InputKind::returns, 1, runner->input());
  EXPECT_GT(runner->run().value_or(0), 0);
}

TEST_F(Gpu, TimesItsStartInFreshProcesses) {
  const Texts startup = measure_startup({MOEBENCH_PROBE});
  EXPECT_EQ(startup.at("library"), "runtime_msl");
  for (const std::string start : {"cold_", "warm_"}) {
    const auto seconds = [&](const char* name) { return std::stod(startup.at(start + name)); };
    EXPECT_GT(seconds("pipelines_s"), 0);
    EXPECT_GT(seconds("compile_s"), seconds("pipelines_s"));
    EXPECT_GT(seconds("first_call_s"), 0);
  }
}

TEST_F(Gpu, AgreesAtOddShapes) {
  for (const Primitive primitive : values_in(primitive_names)) {
    for (const std::size_t length :
         {2, 3, 4, 5, 15, 16, 17, 31, 33, 63, 64, 65, 127, 129, 1023, 1025, 2049})
      expect_agreement(standard_problem(primitive, {length < 100 ? 3U : 2U, length}));
  }
}

TEST_F(Gpu, AgreesOnManyShortSeries) {
  for (const Primitive primitive : values_in(primitive_names))
    expect_agreement(standard_problem(primitive, {301, 39}), {InputKind::spikes});
}

TEST_F(Gpu, AgreesOnEitherSideOfAFullThreadgroup) {
  for (const Primitive primitive : {Primitive::realized_fused, Primitive::regression_stats}) {
    for (const std::size_t length : {8192, 8193})
      expect_agreement({primitive, {65, length}}, {InputKind::offset});
  }
}

TEST_F(Gpu, AgreesOnOneLongSeries) {
  for (const Primitive primitive : values_in(primitive_names)) {
    SeriesProblem problem = standard_problem(primitive, {1, 300007});
    if (primitive == Primitive::garch_nll) problem.parameters.resize(4);
    expect_agreement(problem, {InputKind::offset, InputKind::spikes});
  }
}

TEST_F(Gpu, AgreesAtTheReferenceShapes) {
  const std::vector<std::pair<Primitive, SeriesShape>> shapes = {
      {Primitive::realized_fused, {1000, 3900}},   {Primitive::realized_fused, {100, 39000}},
      {Primitive::regression_stats, {1000, 3900}}, {Primitive::garch_nll, {1000, 390}},
      {Primitive::garch_nll, {100, 3900}},         {Primitive::rolling_sumsq, {1000, 3900}}};
  for (const auto& [primitive, shape] : shapes)
    expect_agreement(standard_problem(primitive, shape), {InputKind::returns});
}

TEST_F(Gpu, RollsAWindowOfAnyLength) {
  for (const std::size_t window :
       {1, 2, 3, 4, 5, 6, 7, 8, 31, 32, 133, 255, 256, 257, 383, 1026, 1500, 1501})
    expect_agreement({Primitive::rolling_sumsq, {2, 1501}, window});
  // Fewer threads than fours in a window.
  expect_agreement({Primitive::rolling_sumsq, {2, 260}, 255});
  expect_agreement({Primitive::rolling_sumsq, {1, 100003}, 99700});
}

TEST_F(Gpu, ForgetsAHugeValueOnceItHasLeftTheWindow) {
  for (const std::size_t window : {3, 30, 300}) {
    std::vector<float> values(1500, 0.5F);
    values[701] = 1e15F;
    const auto sums = checked({Primitive::rolling_sumsq, {1, values.size()}, window}, values);
    EXPECT_GT(sums[701], 9e29);
    EXPECT_EQ(sums[702], static_cast<double>(window) / 4);
    EXPECT_EQ(sums[701 - window], static_cast<double>(window) / 4);
  }
}

TEST_F(Gpu, GivesKnownRealizedMeasures) {
  const auto out = checked({Primitive::realized_fused, {2, 3}}, {1, -2, 3, 0, 0, 0});
  EXPECT_THAT(out, testing::ElementsAre(14, testing::DoubleNear(4 * M_PI, 1e-12), 98, 4, 10, 0, 0,
                                        0, 0, 0));
}

TEST_F(Gpu, FindsNoVariationInAConstantSeries) {
  const auto out =
      checked({Primitive::regression_stats, {1, 5001}}, std::vector<float>(10002, 1234567.875F));
  EXPECT_THAT(out, testing::ElementsAre(1234567.875, 1234567.875, 0, 0, 0));
}

TEST_F(Gpu, KeepsTheResidualOfACloseFitFarFromTheOrigin) {
  constexpr std::size_t length = 20001;
  std::vector<float> input(2 * length);
  for (std::size_t i = 0; i < length; ++i) {
    input[i] = 1e6F + static_cast<float>(i * 7919 % 4001) / 8;
    input[length + i] = -3 * input[i] + static_cast<float>(i % 3) / 4;
  }
  const SeriesProblem problem{Primitive::regression_stats, {1, length}};
  const auto residual = [](const std::vector<double>& out) {
    return out[regression::yy] - out[regression::xy] * out[regression::xy] / out[regression::xx];
  };
  EXPECT_NEAR(residual(checked(problem, input)) / residual(reference_values(problem, input)), 1,
              series_tolerance);
}

TEST_F(Gpu, FollowsAVarianceThatNeverForgets) {
  const std::vector<GarchParameters> sets = {{0, 1e-7F, 0, 1},
                                             {0, 1e-5F, 0, 0.99999F},
                                             {0.1F, 1e-9F, 1e-4F, 0.9999F},
                                             {0, 0.5F, 0.3F, 0},
                                             {0, 1e-12F, 0.1F, 0.85F}};
  expect_agreement({Primitive::garch_nll, {1, 50001}, 0, sets});
  // Enough parameter sets that no series is cut.
  SeriesProblem whole{Primitive::garch_nll, {1, 301}};
  while (whole.parameters.size() < 16385)
    whole.parameters.insert(whole.parameters.end(), sets.begin(), sets.end());
  expect_agreement(whole, {InputKind::tiny});
}

TEST_F(Gpu, ReproducesThePublishedLikelihood) {
  SKIP_WITHOUT_DATA();
  std::ifstream file(test::data_path("econ/dem2gbp.csv"));
  std::string header;
  std::getline(file, header);
  std::vector<float> returns;
  for (float value = 0; file >> value;) returns.push_back(value);
  ASSERT_EQ(returns.size(), 1974U);
  const GarchParameters estimate{-0.00619041F, 0.0107613F, 0.153134F, 0.805974F};
  EXPECT_NEAR(checked({Primitive::garch_nll, {1, returns.size()}, 0, {estimate}}, returns).front(),
              1106.60788, 1e-3);
}

TEST_F(Gpu, RunsAgainOnNewInput) {
  for (const Primitive primitive : values_in(primitive_names)) {
    const SeriesProblem problem = standard_problem(primitive, {2, 2100});
    const auto runner = shaders->prepare(problem);
    for (const std::uint64_t seed : {1, 2}) {
      fill_input(problem, InputKind::returns, seed, runner->input());
      runner->run();
      const auto expected = reference_values(problem, runner->input());
      EXPECT_EQ(first_disagreement(problem, expected, runner->output()).value_or(""), "");
    }
  }
}

}  // namespace
}  // namespace moebench::metal
