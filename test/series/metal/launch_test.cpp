// The host's side: plans, loading and failures, and that the simulator notices a wrong binding.

#include <sys/resource.h>

#include "kernels/metal/embedded.hpp"
#include "kernels/series/self_test.hpp"
#include "series/metal/self_test.hpp"
#include "signature.hpp"
#include "simulated_device.hpp"
#include "support/fixtures.hpp"

namespace moebench::metal {
namespace {

using test::AllOf;
using test::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

const DeviceInfo large_gpu{"a GPU", 40, std::size_t{1} << 40U};

TEST(Device, AVirtualMachineIsNotToldThatItLacksAppleSilicon) {
  EXPECT_THAT(why_unfit("Apple Paravirtual device"),
              AllOf(HasSubstr("virtual machine"), testing::Not(HasSubstr("Apple silicon"))));
  EXPECT_THAT(why_unfit("AMD Radeon Pro 5500M"), HasSubstr("5500M is not a GPU of Apple silicon"));
}

Plan plan_of(Primitive primitive, SeriesShape shape) {
  return plan_call(standard_problem(primitive, shape), large_gpu);
}

TEST(Plan, SpreadsFewLongSeriesOverEveryCore) {
  for (const Primitive primitive : values_in(primitive_names)) {
    for (const SeriesShape shape : {SeriesShape{1, 1000000}, {100, 3900}})
      EXPECT_GE(plan_of(primitive, shape).launches.front().grid.groups, 4U * 40) << shape.text();
  }
}

TEST(Plan, LeavesManyShortSeriesWhole) {
  for (const Primitive primitive : {Primitive::realized_fused, Primitive::garch_nll})
    EXPECT_EQ(plan_of(primitive, {10000, 390}).cut.pieces, 1U);
}

TEST(Plan, CoversEveryValueWithNoEmptyPiece) {
  for (const Primitive primitive : {Primitive::regression_stats, Primitive::garch_nll}) {
    for (std::size_t length = 2; length < INT32_MAX; length += length / 7 + 1) {
      const Plan plan = plan_of(primitive, {3, length});
      const std::size_t piece = plan.cut.piece_length;
      EXPECT_GE(plan.cut.pieces * piece, length);
      EXPECT_LT((plan.cut.pieces - 1) * piece, length);
      EXPECT_LE(plan.launches.front().grid.threads, largest_group);
    }
  }
}

TEST(Plan, RefusesWhatTheGpuCannotHoldOrCount) {
  const SeriesProblem problem{Primitive::regression_stats, {1024, 1024}};
  EXPECT_THAT(
      test::refusal([&] { plan_call(problem, {"a GPU", 8, 1U << 20U}); }),
      AllOf(HasSubstr("regression_stats at 1024x1024"), HasSubstr("8 MiB"), HasSubstr("--shape")));
  EXPECT_THAT(test::refusal([] { plan_of(Primitive::rolling_sumsq, {1, 1ULL << 32U}); }),
              HasSubstr("count"));
  EXPECT_THAT(test::refusal([] { plan_of(Primitive::garch_nll, {1U << 26U, 2}); }),
              HasSubstr("threads"));
}

TEST(Shaders, AgreeWhateverTheNumberOfCores) {
  for (const int cores : {0, 10, 80}) {
    const auto device = simulated_device({.gpu_cores = cores});
    Shaders shaders(*device);
    for (const Primitive primitive : {Primitive::regression_stats, Primitive::garch_nll}) {
      const SeriesProblem problem = standard_problem(primitive, {7, 2501});
      EXPECT_EQ(disagreement_on(shaders, problem, InputKind::spikes), std::nullopt);
    }
  }
}

TEST(Shaders, PreferTheMetallibAndDoWithout) {
  EXPECT_EQ(Shaders(*simulated_device()).loading(), Loading::metallib);
  for (const Defect defect : {Defect::no_metallib, Defect::bad_metallib})
    EXPECT_EQ(Shaders(*simulated_device({.defect = defect})).loading(), Loading::runtime_msl);
}

TEST(Shaders, CarryANonceInEveryKernelsNameAndOutput) {
  // The simulator refuses a name without the nonce, and a runner a receipt without it.
  const auto device = simulated_device();
  Shaders shaders(*device, Loading::runtime_msl, 4000000001U);
  for (const Primitive primitive : values_in(primitive_names)) {
    const SeriesProblem problem = standard_problem(primitive, {1, 40});
    EXPECT_EQ(disagreement_on(shaders, problem, InputKind::returns), std::nullopt);
  }
  EXPECT_EQ(disagreement_on(shaders, {Primitive::rolling_sumsq, {1, 300}, 299}, InputKind::returns),
            std::nullopt);
}

TEST(SelfTest, SaysWhatWentWrong) {
  const auto verdict = [](Defect defect) {
    return self_test(*simulated_device({.defect = defect}), Loading::metallib);
  };
  EXPECT_THAT(verdict(Defect::no_metallib), AllOf(StartsWith("SKIPPED: "), HasSubstr("offline")));
  EXPECT_EQ(verdict(Defect::bad_metallib), "FAILED to run: the metallib is for a newer system");
  EXPECT_THAT(verdict(Defect::wrong_result), StartsWith("FAILED: realized_fused at 3x2"));
  EXPECT_THAT(verdict(Defect::device_error),
              AllOf(StartsWith("FAILED to run: "), HasSubstr("lost")));
  EXPECT_THAT(verdict(Defect::idle), StartsWith("FAILED to run: the GPU did not run"));
  EXPECT_THAT(verdict(Defect::wide_simd),
              AllOf(StartsWith("FAILED to run: "), HasSubstr("groups of 64")));
}

TEST(Startup, UsesOneNewNonceForBothProcesses) {
  // A stand-in that gives its nonce as the compile time.
  const std::vector<std::string> echo = {"sh", "-c", "echo noise; echo startup_seconds $2 0.5 2",
                                         "sh"};
  const Texts first = measure_startup(echo);
  EXPECT_EQ(first.at("cold_compile_s"), first.at("warm_compile_s"));
  EXPECT_EQ(first.at("cold_pipelines_s"), "0.5");
  EXPECT_EQ(first.at("cold_first_call_s"), "2");
  EXPECT_NE(measure_startup(echo).at("cold_compile_s"), first.at("cold_compile_s"));
}

TEST(Startup, PassesOnWhyAProbeFailed) {
  const auto failure = [](const std::vector<std::string>& words) {
    return [words] { measure_startup(words); };
  };
  EXPECT_THAT(failure({"env", "MOEBENCH_SIM_METAL_DEFECT=wrong_result", MOEBENCH_PROBE}),
              ThrowsMessage<RunError>(AllOf(HasSubstr("cold"), HasSubstr("first call was wrong"))));
  EXPECT_THAT(failure({"true"}), ThrowsMessage<RunError>(HasSubstr("no times")));
}

/// Exits with 0 if `problem` comes out right. A wrong binding can also end in a fault.
[[noreturn]] void exit_by_agreement(const std::string& source, const SeriesProblem& problem) {
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  try {
    const auto device = simulated_device({.precompiled_source = source});
    Shaders shaders(*device, Loading::metallib);
    std::_Exit(disagreement_on(shaders, problem, InputKind::returns) ? 1 : 0);
  } catch (const std::exception&) {
    std::_Exit(1);
  }
}

TEST(BindingDeathTest, AnyTwoSwappedBufferIndicesAreNoticed) {
  const std::string source(shader::flattened_source());
  std::vector<SeriesProblem> problems = {{Primitive::rolling_sumsq, {2, 400}, 300}};
  for (const Primitive primitive : values_in(primitive_names))
    problems.push_back(standard_problem(primitive, {2, 101}));
  std::size_t swaps = 0;
  for (const SeriesProblem& problem : problems) {
    EXPECT_EXIT(exit_by_agreement(source, problem), testing::ExitedWithCode(0), "");
    for (const Launch& launch : plan_call(problem, large_gpu).launches) {
      const std::string name(launch.kernel);
      auto buffers = signature_of(name, source);
      std::erase_if(buffers, [](const Attribute& given) { return given.name != "buffer"; });
      for (std::size_t a = 0; a < buffers.size(); ++a) {
        for (std::size_t b = 0; b < a; ++b, ++swaps) {
          std::string mutant = source;
          std::swap(mutant[buffers[a].index_place], mutant[buffers[b].index_place]);
          EXPECT_DEATH(exit_by_agreement(mutant, problem), "") << name << ": " << a << ", " << b;
        }
      }
    }
  }
  EXPECT_EQ(swaps, 53U);
}

}  // namespace
}  // namespace moebench::metal
