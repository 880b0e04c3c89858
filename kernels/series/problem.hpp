#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "base/names.hpp"

namespace moebench {

enum class Primitive { realized_fused, regression_stats, garch_nll, rolling_sumsq };

inline constexpr auto primitive_names =
    std::to_array<Name<Primitive>>({{Primitive::realized_fused, "realized_fused"},
                                    {Primitive::regression_stats, "regression_stats"},
                                    {Primitive::garch_nll, "garch_nll_P64"},
                                    {Primitive::garch_nll, "garch_nll_p64"},
                                    {Primitive::garch_nll, "garch_nll"},
                                    {Primitive::rolling_sumsq, "rolling_sumsq"}});

struct SeriesShape {
  std::size_t series = 1;
  std::size_t length = 1;

  bool operator==(const SeriesShape&) const = default;
  /// As in "1000x3900".
  std::string text() const;
};

/// A series' statistics from realized_fused, in order: sum r^2, (pi/2) sum |r_i||r_(i-1)|,
/// (n/3) sum r^4, and sum r^2 over the negative and over the positive returns.
namespace realized {
enum : std::size_t { variance, bipower, quarticity, down, up, count };
}

/// A series' statistics from regression_stats, in order. The sums of products are about the means.
namespace regression {
enum : std::size_t { mean_x, mean_y, xx, xy, yy, count };
}

inline constexpr std::size_t usual_window = 30;

struct GarchParameters {
  float mu = 0;
  float omega = 0;
  float alpha = 0;
  float beta = 0;
};

/// One call of a primitive. The input is FP32, series after series without padding. For
/// regression_stats, all the series of x are followed by all those of y.
struct SeriesProblem {
  Primitive primitive = Primitive::realized_fused;
  SeriesShape shape;
  /// For rolling_sumsq, from 1 to the length. Output i of a series covers values i to i+window-1.
  std::size_t window = usual_window;
  /// For garch_nll, which evaluates every series at every set. They must keep the variance
  /// positive, and on a GPU have omega > 0 and alpha, beta >= 0.
  std::vector<GarchParameters> parameters;

  std::size_t input_count() const;
  std::size_t outputs_per_series() const;
  /// The sizes of SeriesOutput's two parts, one of which is 0.
  std::size_t statistics_count() const;
  std::size_t windows_count() const;
};

/// Series after series. rolling_sumsq fills `windows`, and the others `statistics`, which are FP64
/// because a residual sum is a small difference of them.
struct SeriesOutput {
  std::span<double> statistics;
  std::span<float> windows;
};

/// The benchmark's problem: a window of 30 (less in a shorter series), or 64 parameter sets.
SeriesProblem standard_problem(Primitive primitive, SeriesShape shape);

/// The fewest values for which the primitive is defined.
std::size_t shortest_length(Primitive primitive);

}  // namespace moebench
