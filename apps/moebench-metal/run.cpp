#include <cstdio>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/units.hpp"
#include "commands.hpp"
#include "gpu_checks.hpp"
#include "measure/device/host_device.hpp"
#include "measure/harness.hpp"
#include "record/keys.hpp"
#include "record/run_directory.hpp"
#include "report/fleet/fleet.hpp"
#include "report/report.hpp"
#include "routes.hpp"
#include "series/metal/self_test.hpp"
#include "series/primitives/node.hpp"

namespace moebench {
namespace {

/// More than the last cache of a laptop or of most sockets.
constexpr std::size_t cold_bytes = 256 * mib;

std::vector<SeriesProblem> choose_problems(const Arguments& arguments) {
  std::vector<SeriesProblem> problems;
  const auto add = [&](Primitive primitive, std::string_view shape) {
    const SeriesProblem problem = parse_problem(primitive, shape, "--shape");
    if (std::ranges::none_of(problems, [&](const SeriesProblem& other) {
          return other.primitive == primitive && other.shape == problem.shape;
        })) {
      problems.push_back(problem);
    }
  };
  for (const Primitive primitive :
       parse_names(primitive_names, arguments.list("--kernel"), "--kernel")) {
    if (arguments.given("--shape")) {
      for (const std::string& shape : arguments.list("--shape")) add(primitive, shape);
      continue;
    }
    for (const auto& [kernel, shape] : reference_shapes) {
      if (kernel == name_in(primitive_names, primitive)) add(primitive, shape);
    }
  }
  return problems;
}

Texts describe_run(const Arguments& arguments, const Routes& routes,
                   const std::string& command_line) {
  Texts environment = describe_node();
  const std::string node(trim(arguments.text("--node")));
  environment.insert({{keys::node_name, node.empty() ? environment[keys::host] : node},
                      {keys::cpu_threads, std::to_string(routes.threads())},
                      {keys::command, command_line},
                      {keys::started, utc_time_stamp()},
                      {keys::run_id, new_run_id()}});
  if (routes.gpu() == nullptr) return environment;
  const metal::DeviceInfo gpu = routes.gpu()->info();
  environment[keys::chip] = environment[keys::gpu_name] = gpu.name;
  if (gpu.gpu_cores) environment[keys::gpu_cores] = std::to_string(*gpu.gpu_cores);
  if (gpu.simulated) environment[keys::simulated] = "1";
  return environment;
}

/// Shaders that do not build fail the self-test, and unless they were `named` should not cost
/// the CPU's results too.
SeriesRoute open_or_skip(const Routes& routes, RouteKind kind, bool named) {
  try {
    return routes.open(kind);
  } catch (const RunError& error) {
    if (kind != RouteKind::metal) throw;
    if (named) throw InputError("--backend: metal cannot run: {}", error.what());
    return {.name = name_in(route_names, kind), .skip_reason = error.what()};
  }
}

/// Likewise for shaders that built but could not run their self-test. Notes which are timed.
void skip_if_broken(SeriesRoute& route, Texts& environment) {
  const auto* shaders = dynamic_cast<const metal::Shaders*>(route.backend.get());
  if (shaders == nullptr) return;
  const std::string library = name_in(metal::loading_names, shaders->loading());
  environment[keys::timed_library] = library;
  if (environment[keys::tests + library].starts_with(metal::failed_to_run))
    route = {.name = route.name, .skip_reason = "its self-test could not run"};
}

ExitStatus run_main(const Arguments& arguments, const std::string& command_line,
                    const std::string& program) {
  const Settings settings = read_settings(arguments);
  const std::vector<SeriesProblem> problems = choose_problems(arguments);
  const Routes routes(arguments);
  const std::filesystem::path out = choose_new_run(arguments);
  const std::size_t eviction_bytes = settings.cache == Cache::cold ? cold_bytes : 0;
  const auto host = make_host_device({.eviction_bytes = eviction_bytes});

  RankRecord record{.ranks = 1, .environment = describe_run(arguments, routes, command_line)};
  std::optional<Interrupts> interrupts;
  SeriesContext context{.host = *host,
                        .seed = arguments.count("--seed", 0, UINT64_MAX),
                        .axes = {{keys::cache, name_in(cache_names, settings.cache)}},
                        .before_sample = [&] {
                          if (const int signal = interrupts->take())
                            throw RunError("signal {} ended the run", signal);
                        }};
  if (record.environment.contains(keys::simulated)) context.axes[keys::simulated] = "1";
  record.environment[keys::seed] = std::to_string(context.seed);
  record.environment[keys::check] = name_in(checking_names, settings.checking);
  for (const RouteKind kind : routes.kinds())
    context.routes.push_back(open_or_skip(routes, kind, arguments.given("--backend")));
  for (const SeriesProblem& problem : problems) {
    routes.require_fit(problem);
    require_memory(plan_primitive(problem, context), static_cast<double>(eviction_bytes));
  }

  if (routes.uses_gpu()) record_gpu_checks(*routes.gpu(), program, record);
  for (SeriesRoute& route : context.routes) skip_if_broken(route, record.environment);
  std::vector<Experiment> experiments;
  experiments.reserve(problems.size());
  for (const SeriesProblem& problem : problems)
    experiments.push_back(plan_primitive(problem, context));
  const std::vector<CaseRecord> planned = planned_cases(experiments);
  record.cases.insert(record.cases.begin(), planned.begin(), planned.end());
  interrupts.emplace();
  const std::unique_ptr<Journal> journal = start_rank(out, std::move(record));
  const ExitStatus measured = guarded([&] {
    run_experiments(experiments, settings, *single_rank(), *journal);
    return ExitStatus::success;
  });
  finish_rank(*journal);
  const Report report = write_report({out}, out);
  std::fputs(report.text.c_str(), stdout);
  interrupts->take();
  return report.status != ExitStatus::success ? report.status : measured;
}

}  // namespace

Command run_command(const std::string& program) {
  std::vector<Option> options{
      {"--kernel", "LIST", "The primitives to time",
       "realized_fused,regression_stats,garch_nll_P64,rolling_sumsq"},
      {"--shape", "SxN",
       "S series of N values, or a list of such [each kernel's reference shapes]"},
      {"--backend", "LIST", "One thread, all threads, and the GPU if there is one",
       "cpu1,cpu-mt,metal"},
      {"--out", "DIR", "A new folder for the run [moebench-<time>]"},
      {"--node", "NAME", "This machine's name in a fleet summary [the host name]"},
      threads_option(),
      {"--seed", "N", "Seeds the data", "1"}};
  for (Option& option : settings_options()) options.push_back(std::move(option));
  return {.name = "run",
          .summary = "Time and check the primitives, and record the node",
          .examples = {"moebench-metal --out run",
                       "moebench-metal --kernel garch_nll_P64 --shape 500x2520 --backend cpu1"},
          .options = options,
          .run = [program](const Arguments& arguments, const std::string& command_line) {
            return run_main(arguments, command_line, program);
          }};
}

}  // namespace moebench
