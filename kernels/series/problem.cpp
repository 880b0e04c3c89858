#include "kernels/series/problem.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace moebench {
namespace {

/// A 4 x 4 x 4 grid around the estimates that daily returns in percent usually give.
std::vector<GarchParameters> parameter_grid() {
  std::vector<GarchParameters> grid;
  for (const float mu : {-0.03F, -0.01F, 0.01F, 0.03F}) {
    for (const float alpha : {0.03F, 0.06F, 0.1F, 0.15F}) {
      for (const float persistence : {0.85F, 0.92F, 0.96F, 0.99F})
        grid.push_back({mu, 1 - persistence, alpha, persistence - alpha});
    }
  }
  return grid;
}

}  // namespace

std::string SeriesShape::text() const { return fmt::format("{}x{}", series, length); }

std::size_t SeriesProblem::input_count() const {
  return shape.series * shape.length * (primitive == Primitive::regression_stats ? 2 : 1);
}

std::size_t SeriesProblem::outputs_per_series() const {
  if (primitive == Primitive::realized_fused) return realized::count;
  if (primitive == Primitive::regression_stats) return regression::count;
  return primitive == Primitive::garch_nll ? parameters.size() : shape.length - window + 1;
}

std::size_t SeriesProblem::statistics_count() const {
  return primitive == Primitive::rolling_sumsq ? 0 : shape.series * outputs_per_series();
}

std::size_t SeriesProblem::windows_count() const {
  return primitive == Primitive::rolling_sumsq ? shape.series * outputs_per_series() : 0;
}

SeriesProblem standard_problem(Primitive primitive, SeriesShape shape) {
  SeriesProblem problem{.primitive = primitive, .shape = shape};
  problem.window = std::min(problem.window, shape.length);
  if (primitive == Primitive::garch_nll) problem.parameters = parameter_grid();
  return problem;
}

std::size_t shortest_length(Primitive primitive) {
  return primitive == Primitive::rolling_sumsq ? 1 : 2;
}

}  // namespace moebench
