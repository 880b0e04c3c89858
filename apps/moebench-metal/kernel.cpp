#include <cstdio>

#include "commands.hpp"
#include "measure/device/host_device.hpp"
#include "report/fleet/fleet.hpp"
#include "routes.hpp"
#include "series/primitives/series_data.hpp"
#include "tools/ab/protocol.hpp"

namespace moebench {
namespace {

/// Each primitive at its first reference shape, on few long series, and on many short and odd ones.
void list_kernels() {
  for (const Primitive primitive : values_in(primitive_names)) {
    const bool slow = primitive == Primitive::garch_nll;
    fmt::print("{0}\n{0}@{1}\n{0}@{2}\n", name_in(primitive_names, primitive),
               slow ? "4x100003" : "4x1000003", slow ? "5003x77" : "50021x77");
  }
}

SeriesProblem problem_named(const std::string& name) {
  const std::size_t at = name.find('@');
  const Primitive primitive = parse_name(primitive_names, name.substr(0, at), "KERNEL");
  if (at != std::string::npos) return parse_problem(primitive, name.substr(at + 1), "KERNEL");
  const ReferenceShape& usual = *std::ranges::find(
      reference_shapes, name_in(primitive_names, primitive), &ReferenceShape::kernel);
  return parse_problem(primitive, usual.shape, "KERNEL");
}

/// Back ends round differently, so each value that passed its check counts as the reference's.
/// That can differ in a last bit between platforms, and the checksum with it.
std::uint64_t checksum_of_values(std::span<const double> expected) {
  const std::vector<float> values(expected.begin(), expected.end());
  return checksum_of(std::as_bytes(std::span(values)));
}

ExitStatus kernel_main(const Arguments& arguments, const std::string& /*command_line*/) {
  if (arguments.given("--list")) {
    list_kernels();
    return ExitStatus::success;
  }
  if (arguments.values("KERNEL").size() != 1)
    throw InputError("name one kernel; 'moebench-metal kernel --list' has the choices");
  const std::string& name = arguments.text("KERNEL");
  const SeriesProblem problem = problem_named(name);
  const double warm_ms = warm_ms_from_environment();
  const Routes routes(arguments);
  if (routes.kinds().size() != 1) throw InputError("--backend: a kernel runs on one; name one");
  routes.require_fit(problem);
  const SeriesRoute route = routes.open(routes.kinds()[0]);
  require_memory(plan_primitive(problem, {.routes = {route}, .host = *make_host_device({})}), 0);
  if (routes.uses_gpu() && routes.gpu()->info().simulated)
    fmt::print(stderr, "{}: the GPU is simulated, so the time is not a speed\n", simulated_mark);

  const SeriesData data(problem, 1);
  const std::unique_ptr<SeriesRunner> runner = route.backend->prepare(problem);
  std::uint64_t call = 0;
  const auto checked_call = [&] {
    runner->spoil_results();
    data.write_input(call, runner->input());
    const double milliseconds = time_ms([&] { runner->run(); });
    if (const auto fault = data.check(call++, runner->output()))
      throw Error(ExitStatus::verdict_failed, fmt::format("{}, call {}, {}", name, call, *fault));
    return milliseconds;
  };
  const auto checksum = [&] {
    checked_call();
    return checksum_of_values(data.expected(0));
  };
  std::fputs(serve_kernel(name, {checksum, checked_call}, warm_ms).c_str(), stdout);
  return ExitStatus::success;
}

}  // namespace

Command series_kernel_command() {
  return {
      .name = "kernel",
      .summary = "Run one kernel in the protocol of 'moebench ab'",
      .examples = {"moebench-metal kernel garch_nll_P64 --backend cpu-mt",
                   "moebench-metal kernel rolling_sumsq@16x100000", "moebench-metal kernel --list"},
      .options = {{"KERNEL", "[NAME]", "A primitive, with @SxN for a shape of your own"},
                  {"--list", "", "Print a dozen representative kernels"},
                  {"--backend", "NAME", "cpu1, cpu-mt or metal", "cpu1"},
                  threads_option()},
      .run = kernel_main};
}

}  // namespace moebench
