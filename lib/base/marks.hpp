#pragma once

#include <array>
#include <set>
#include <string>

namespace moebench {

/// A reason why a run's times are not speeds. Every file and figure made from it shows the mark.
struct Mark {
  /// Of the record's environment and axes, and of the column that tables gain.
  const char* key;
  /// What people see, and what `ab` looks for on a program's stderr.
  const char* label;
  const char* cause;
  /// Follows "ran on".
  const char* device;

  std::string warning() const { return std::string(cause) + ", so no time here is a speed"; }
  std::string sentence() const { return std::string(label) + ": " + warning() + "."; }
};

inline constexpr std::array all_marks{
    Mark{"simulated", "SIMULATED", "the GPUs were simulated on the CPU", "a simulated device"},
    Mark{"shared_gpu", "SHARED GPU", "ranks took turns on a GPU to check the logic",
         "a shared GPU"}};

/// Elements of all_marks, and so in that order.
using Marks = std::set<const Mark*>;

/// The marks among the keys of an environment or of axes.
template <class Map>
Marks marks_in(const Map& values) {
  Marks marks;
  for (const Mark& mark : all_marks) {
    if (values.contains(mark.key)) marks.insert(&mark);
  }
  return marks;
}

}  // namespace moebench
