#include "bench/benchmarks.hpp"

#include <stdexcept>

#include "bench/node/node.hpp"

namespace moebench {

// A benchmark is registered here, and defines `Benchmark <name>_benchmark()` in its own file.
#define MOEBENCH_BENCHMARKS(ADD) \
  ADD(moe) ADD(layer) ADD(coll) ADD(async) ADD(p2p) ADD(health) ADD(node)

#define MOEBENCH_DECLARE(name) Benchmark name##_benchmark();
#define MOEBENCH_CALL(name) name##_benchmark(),
MOEBENCH_BENCHMARKS(MOEBENCH_DECLARE)

namespace {

enum class Preset { quick, full };

constexpr auto preset_names =
    std::to_array<Name<Preset>>({{Preset::quick, "quick"}, {Preset::full, "full"}});

std::vector<Benchmark> single_benchmarks() { return {MOEBENCH_BENCHMARKS(MOEBENCH_CALL)}; }

std::vector<Experiment> plan_suite(const Arguments& suite_arguments, const Context& context) {
  const bool quick =
      parse_name(preset_names, suite_arguments.text("--preset"), "--preset") == Preset::quick;
  std::vector<Experiment> all;
  for (const Benchmark& benchmark : single_benchmarks()) {
    if (!benchmark.in_suite) continue;
    for (Experiment& experiment :
         benchmark.plan_with(quick ? benchmark.quick : benchmark.full, context)) {
      experiment.optional = true;
      if (quick) experiment.case_seconds = 0.05;
      all.push_back(std::move(experiment));
    }
  }
  // Around all benchmarks, so that the counters of errors see everything.
  return with_node_checks(std::move(all), context);
}

std::vector<Experiment> follow_up_suite(const Context& context, const RankRecord& own) {
  for (const Benchmark& benchmark : single_benchmarks()) {
    if (benchmark.follow_up == nullptr) continue;
    if (auto more = benchmark.follow_up(context, own); !more.empty()) return more;
  }
  return {};
}

}  // namespace

std::vector<Experiment> Benchmark::plan_with(const OptionValues& values,
                                             const Context& context) const {
  Arguments arguments(options);
  for (const auto& [option, value] : values) arguments.add(option, value);
  return plan(arguments, context);
}

std::vector<Benchmark> all_benchmarks() {
  std::vector<Benchmark> benchmarks = single_benchmarks();
  benchmarks.push_back(
      {.name = "suite",
       .summary = "Every benchmark but layer in one run, leaving out what does not fit in memory",
       .examples = {"mpirun -np 8 moebench suite --preset quick",
                    "srun -N2 moebench suite --preset full --out run"},
       .options = {{"--preset", "NAME", "quick takes seconds, full takes minutes", "quick"}},
       .plan = plan_suite,
       .threads = true,
       .labels_thread_level = true,
       .follow_up = follow_up_suite});
  return benchmarks;
}

Benchmark find_benchmark(std::string_view name) {
  for (Benchmark& benchmark : all_benchmarks()) {
    if (benchmark.name == name) return std::move(benchmark);
  }
  throw std::logic_error(fmt::format("there is no benchmark '{}'", name));
}

}  // namespace moebench
