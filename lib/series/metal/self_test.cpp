#include "series/metal/self_test.hpp"

#include <cmath>

#include "kernels/series/reference.hpp"
#include "kernels/series/self_test.hpp"

namespace moebench::metal {
namespace {

/// Every kernel, with series in one piece and in several, and groups of one SIMD group and of many.
std::vector<SeriesProblem> small_problems() {
  std::vector<SeriesProblem> problems;
  for (const Primitive primitive : values_in(primitive_names)) {
    const std::size_t long_length = primitive == Primitive::garch_nll ? 301 : 4001;
    for (const SeriesShape shape : {SeriesShape{3, 2}, {2, 37}, {2, long_length}})
      problems.push_back(standard_problem(primitive, shape));
  }
  problems.push_back({Primitive::rolling_sumsq, {2, 901}, 401});
  return problems;
}

double residual_of(std::span<const double> statistics) {
  const double xy = statistics[regression::xy];
  return statistics[regression::yy] - xy * xy / statistics[regression::xx];
}

/// Describes a close fit whose residual is wrong, as it is once a compiler has reordered the sums.
std::optional<std::string> lost_compensation(SeriesBackend& backend) {
  const SeriesProblem problem{Primitive::regression_stats, {1, 501}};
  const std::unique_ptr<SeriesRunner> runner = backend.prepare(problem);
  const std::span<float> input = runner->input();
  fill_input(problem, InputKind::returns, 1, input);
  // The residual becomes a millionth of the sums that it is the difference of.
  const std::size_t length = problem.shape.length;
  for (std::size_t i = 0; i < length; ++i) input[length + i] += 1000 * input[i];
  const double expected = residual_of(reference_values(problem, input));
  runner->run();
  const double found = residual_of(runner->output().statistics);
  if (std::abs(found - expected) <= series_tolerance * expected) return std::nullopt;
  return fmt::format("compensated sums do not survive: a close fit has the residual {}, not {}",
                     found, expected);
}

}  // namespace

std::string self_test(Device& device, Loading loading) {
  if (loading == Loading::metallib && device.metallib().empty())
    return "SKIPPED: this program was built without the offline Metal compiler";
  try {
    Shaders shaders(device, loading);
    std::size_t checks = 1;
    for (const SeriesProblem& problem : small_problems()) {
      for (const InputKind kind : values_in(input_kind_names)) {
        if (const auto fault = disagreement_on(shaders, problem, kind)) return "FAILED: " + *fault;
        ++checks;
      }
    }
    if (const auto fault = lost_compensation(shaders)) return "FAILED: " + *fault;
    return fmt::format("PASSED {} checks", checks);
  } catch (const Error& error) {
    return std::string(failed_to_run) + one_line(error.what());
  }
}

}  // namespace moebench::metal
