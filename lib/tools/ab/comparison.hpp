#pragma once

#include <array>
#include <string>
#include <vector>

#include "base/marks.hpp"
#include "base/statistics.hpp"
#include "tools/ab/ab.hpp"

namespace moebench {

/// The best time of each side.
struct BestTimes {
  std::array<double, 2> ms{no_value, no_value};

  /// The candidate's over the base's; NaN unless both are positive.
  double ratio() const { return ms[0] > 0 && ms[1] > 0 ? ms[1] / ms[0] : no_value; }
};

/// One kernel on both programs.
struct KernelComparison {
  enum class Outcome { agreed, mismatch, error, interrupted };

  std::string kernel;
  Outcome outcome = Outcome::agreed;
  BestTimes cold;
  BestTimes steady;
  /// For each side and capture, from the side's best cold run.
  std::array<std::vector<std::string>, 2> captured;
  /// What went wrong or is in doubt.
  std::string note;
  /// Those that a program printed on stderr.
  Marks marks;
};

/// Runs the kernel's processes, and stops at the first that fails.
KernelComparison compare_kernel(const AbSetup& setup, const std::string& kernel);

/// The base's answer to --list; nothing if that was interrupted. Throws InputError if it has none.
std::vector<std::string> list_kernels(const AbSetup& setup);

}  // namespace moebench
