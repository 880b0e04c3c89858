#include "series/primitives/series_data.hpp"

#include <algorithm>

#include "base/clock.hpp"
#include "kernels/series/inputs.hpp"
#include "kernels/series/reference.hpp"

namespace moebench {
namespace {

SeriesProblem with_spare(SeriesProblem problem) {
  ++problem.shape.series;
  return problem;
}

/// The terms that the reference adds up.
std::size_t terms_of(const SeriesProblem& problem) {
  if (problem.primitive == Primitive::rolling_sumsq)
    return problem.windows_count() * problem.window;
  return problem.input_count() * std::max<std::size_t>(problem.parameters.size(), 1);
}

}  // namespace

SeriesData::SeriesData(const SeriesProblem& problem, std::uint64_t seed)
    : problem_(problem), inputs_(with_spare(problem).input_count()) {
  fill_input(with_spare(problem), InputKind::returns, seed, inputs_);
  expected_ = reference_values(with_spare(problem), inputs_);
}

double SeriesData::bytes_for(const SeriesProblem& problem) {
  const SeriesProblem all = with_spare(problem);
  return static_cast<double>(all.input_count() * sizeof(float) +
                             all.shape.series * all.outputs_per_series() * sizeof(double));
}

void SeriesData::write_input(std::uint64_t variant, std::span<float> input) const {
  const auto [series, length] = problem_.shape;
  for (std::size_t part = 0; part * series * length < input.size(); ++part) {
    std::copy_n(&inputs_[(part * (series + 1) + variant % 2) * length], series * length,
                &input[part * series * length]);
  }
}

std::span<const double> SeriesData::expected(std::uint64_t variant) const {
  const std::size_t outputs = problem_.outputs_per_series();
  return std::span(expected_).subspan(variant % 2 * outputs, problem_.shape.series * outputs);
}

std::optional<std::string> SeriesData::check(std::uint64_t variant,
                                             const SeriesOutput& output) const {
  return first_disagreement(problem_, expected(variant), output);
}

double SeriesData::reference_us() const {
  constexpr std::size_t most_terms = 1'000'000;
  SeriesProblem part = problem_;
  while (terms_of(part) > most_terms && part.shape.series > 1) part.shape.series /= 2;
  while (terms_of(part) > most_terms && part.shape.length > 2 * part.window) part.shape.length /= 2;
  std::vector<double> values(part.shape.series * part.outputs_per_series());
  return 1e6 * seconds_for([&] { reference_values(part, inputs_, values); }) *
         static_cast<double>(terms_of(problem_)) / static_cast<double>(terms_of(part));
}

}  // namespace moebench
