#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "record/case.hpp"

// The one place that reads launchers' variables. It uses no MPI, so that the watchdog can ask too.
namespace moebench {

/// How a launcher lets its processes find each other.
enum class Bootstrap { none, pmi, pmix };

/// What started a process, as its variables tell before MPI has begun.
struct Launcher {
  /// "srun", "mpirun" or "mpiexec". Empty in a batch script, in salloc's shell, and outside a job.
  std::string name;
  int task = 0;
  /// 0 if it does not say.
  int tasks = 0;
  /// The task's position among those of its host, and their number; 0 if it does not say both.
  int local_task = 0;
  int local_tasks = 0;
  Bootstrap bootstrap = Bootstrap::none;
  /// Whether the process is the task, and not a child of a script or shell that is.
  bool direct = false;
  /// The same for all processes of one launch on a host; empty if the launcher does not tell.
  std::string launch_id;
  /// "JOB.STEP" if srun itself started the tasks.
  std::string slurm_step;
  /// The number by which Open MPI 4 names the job's files in /dev/shm.
  std::optional<std::int64_t> open_mpi_job;
};

/// All of this process's environment.
Texts process_variables();

/// `process` and `group` are the ids of the process that has these variables, and of its group.
Launcher identify_launcher(const Texts& variables, pid_t process, pid_t group);
const Launcher& current_launcher();
/// Of another process on this host.
Launcher launcher_of(pid_t process);

}  // namespace moebench
