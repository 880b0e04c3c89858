#include "kernels/series/self_test.hpp"

#include "kernels/series/reference.hpp"

namespace moebench {

std::optional<std::string> disagreement_on(SeriesBackend& backend, const SeriesProblem& problem,
                                           InputKind kind, std::uint64_t seed) {
  const std::unique_ptr<SeriesRunner> runner = backend.prepare(problem);
  fill_input(problem, kind, seed, runner->input());
  const std::vector<double> expected = reference_values(problem, runner->input());
  runner->spoil_results();
  runner->run();
  const auto fault = first_disagreement(problem, expected, runner->output());
  if (!fault) return std::nullopt;
  return fmt::format("{} at {} on {} data: {}", name_in(primitive_names, problem.primitive),
                     problem.shape.text(), name_in(input_kind_names, kind), *fault);
}

}  // namespace moebench
