#pragma once

#include <string>
#include <vector>

#include "kernels/series/problem.hpp"
#include "series/primitives/user_table.hpp"

namespace moebench {

/// "mu,omega,alpha,beta". Throws InputError for other text.
GarchParameters parse_garch_parameters(std::string_view text);

struct Evaluation {
  /// A line for each value: its name and the number, or for rolling_sumsq the number alone.
  std::string text;
  std::vector<std::string> notes;
};

/// Rounds the columns to FP32 and runs the tuned CPU kernel on them as one series, whatever the
/// problem's shape. Throws InputError, with the place, where the primitive is not defined on them.
Evaluation evaluate(SeriesProblem problem, const UserColumns& columns);

}  // namespace moebench
