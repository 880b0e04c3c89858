#include "run/launch/launcher.hpp"

#include <mpi.h>
#include <unistd.h>

#include <climits>

#include "base/units.hpp"

namespace moebench {
namespace {

std::string text_of(const Texts& variables, const std::string& name) {
  const auto found = variables.find(name);
  return found == variables.end() ? "" : found->second;
}

/// The first of the variables that holds a count; -1 if none does.
int number_of(const Texts& variables, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const std::int64_t value = to_integer(text_of(variables, name)).value_or(-1);
    if (value >= 0 && value <= INT_MAX) return static_cast<int>(value);
  }
  return -1;
}

#ifdef OPEN_MPI
/// Open MPI speaks PMIx. Before version 5 it can also be built with a component for a site's PMI.
bool mpi_has_component(std::initializer_list<const char*> names) {
  // The tool interface is the one part of MPI that works before MPI_Init.
  int level = 0;
  if (MPI_T_init_thread(MPI_THREAD_SINGLE, &level) != MPI_SUCCESS) return true;
  for (const char* name : names) {
    int index = 0;
    const std::string category = fmt::format("opal_pmix_{}", name);
    if (MPI_T_category_get_index(category.c_str(), &index) == MPI_SUCCESS) return true;
  }
  return false;
}

bool mpi_can_start(const Launcher& launcher) {
  if (launcher.name != "srun" || launcher.wiring == Wiring::pmix) return true;
  return launcher.wiring == Wiring::pmi ? mpi_has_component({"s1", "s2", "cray"})
                                        : mpi_has_component({"s1", "cray"});
}
#else
/// The others may use Slurm's PMI library, which leaves no trace in the variables. Where they find
/// nothing they start each task alone, which the count of tasks then shows.
bool mpi_can_start(const Launcher& /*launcher*/) { return true; }
#endif

}  // namespace

Texts process_variables() {
  Texts variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view setting = *entry;
    const std::size_t equals = setting.find('=');
    if (equals != std::string_view::npos)
      variables.emplace(setting.substr(0, equals), setting.substr(equals + 1));
  }
  return variables;
}

Launcher identify_launcher(const Texts& variables, int process, int group) {
  const auto number = [&](std::initializer_list<const char*> names) {
    return number_of(variables, names);
  };
  const auto count = [&](std::initializer_list<const char*> names) {
    return std::max(number(names), 0);
  };
  const Wiring wiring = variables.contains("PMIX_RANK")  ? Wiring::pmix
                        : variables.contains("PMI_RANK") ? Wiring::pmi
                                                         : Wiring::none;
  // In a Slurm job, mpirun's ranks inherit the variables of the step that holds its daemons.
  if (variables.contains("OMPI_COMM_WORLD_RANK")) {
    return {"mpirun", count({"OMPI_COMM_WORLD_RANK"}), count({"OMPI_COMM_WORLD_SIZE"}), wiring,
            process == group};
  }
  // A batch script has no step id, and salloc's interactive step has one just below 2^32.
  const bool in_step = number({"SLURM_STEP_ID", "SLURM_STEPID"}) >= 0;
  const bool wired_by_slurm =
      wiring == Wiring::pmix
          ? text_of(variables, "PMIX_NAMESPACE").starts_with("slurm.")
          : variables.contains("PMI_JOBID") && !variables.contains("MPI_LOCALRANKID");
  if (in_step && (wiring == Wiring::none || wired_by_slurm)) {
    return {"srun", count({"SLURM_PROCID"}), count({"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"}),
            wiring, process == number({"SLURM_TASK_PID"})};
  }
  if (wiring == Wiring::none) return {};
  return {"mpiexec", count({"PMIX_RANK", "PMI_RANK"}), count({"PMI_SIZE"}), wiring,
          process == group};
}

Launcher current_launcher() {
  // MPI_Init gives a lone process the variables of a launched one, so the first answer is kept.
  static const Launcher launcher = identify_launcher(process_variables(), getpid(), getpgrp());
  return launcher;
}

std::string start_obstacle(const Launcher& launcher) {
  if (mpi_can_start(launcher)) return "";
  return fmt::format(
      "this Slurm step {}, so MPI cannot start; use 'srun --mpi=pmix', or, if 'srun --mpi=list' "
      "has no pmix or this is a shell, use mpirun inside the allocation",
      launcher.wiring == Wiring::pmi ? "offers PMI-2, which this Open MPI was built without"
                                     : "offers neither PMI nor PMIx");
}

}  // namespace moebench
