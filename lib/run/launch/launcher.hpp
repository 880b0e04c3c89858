#pragma once

#include <string>

#include "record/case.hpp"

namespace moebench {

/// How a launcher lets its processes find each other.
enum class Wiring { none, pmi, pmix };

/// What started this process, as its variables tell before MPI has begun.
struct Launcher {
  /// "srun", "mpirun" or "mpiexec". Empty in a batch script, in salloc's shell, and outside a job.
  std::string name;
  int task = 0;
  /// 0 if it does not say.
  int tasks = 0;
  Wiring wiring = Wiring::none;
  /// Whether this process is the task, and not a child of a script or shell that is.
  bool direct = false;
};

/// All of this process's environment.
Texts process_variables();

/// `process` and `group` are the ids of the process that has these variables, and of its group.
Launcher identify_launcher(const Texts& variables, int process, int group);
Launcher current_launcher();

/// Why MPI_Init would die under this launcher, and what to do; empty if it would not.
std::string start_obstacle(const Launcher& launcher);

}  // namespace moebench
