#include "run/launch/launcher.hpp"

#include <unistd.h>

#include <fstream>

#include "base/strings.hpp"
#include "base/units.hpp"

namespace moebench {
namespace {

/// Alternatives, of which the first that holds a count is taken.
using VariableNames = std::array<std::string_view, 2>;

struct LauncherVariables {
  const char* launcher;
  VariableNames task, tasks, local_task, local_tasks;
};

constexpr LauncherVariables mpirun{"mpirun",
                                   {"OMPI_COMM_WORLD_RANK"},
                                   {"OMPI_COMM_WORLD_SIZE"},
                                   {"OMPI_COMM_WORLD_LOCAL_RANK"},
                                   {"OMPI_COMM_WORLD_LOCAL_SIZE"}};
constexpr LauncherVariables srun{
    "srun", {"SLURM_PROCID"}, {"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"}, {"SLURM_LOCALID"}};
/// Of MPICH and Intel MPI.
constexpr LauncherVariables hydra{
    "mpiexec", {"PMI_RANK", "PMI_ID"}, {"PMI_SIZE"}, {"MPI_LOCALRANKID"}, {"MPI_LOCALNRANKS"}};
/// Cray's PALS, and any other.
constexpr LauncherVariables mpiexec{"mpiexec",
                                    {"PMIX_RANK", "PMI_RANK"},
                                    {"PMI_SIZE"},
                                    {"PALS_LOCAL_RANKID", "PMI_LOCAL_RANK"},
                                    {"PALS_LOCAL_SIZE", "PMI_LOCAL_SIZE"}};

/// Above any task count and process id, and below the ids of Slurm's own steps.
constexpr int count_limit = 1 << 24;

void add_variable(Texts& variables, std::string_view setting) {
  const std::size_t equals = setting.find('=');
  if (equals != std::string_view::npos)
    variables.emplace(setting.substr(0, equals), setting.substr(equals + 1));
}

/// One node's entry in a list such as "4(x2),3", which stands for 4,4,3; 0 if it has none.
int tasks_on_node(const std::string& list, std::int64_t node) {
  for (const std::string& item : split(list, ',')) {
    const std::size_t mark = item.find("(x");
    const std::size_t digits = item.find(')') - mark - 2;
    const std::int64_t nodes =
        mark == std::string::npos ? 1 : to_integer(item.substr(mark + 2, digits)).value_or(0);
    const std::int64_t tasks = to_integer(item.substr(0, mark)).value_or(0);
    if (nodes <= 0 || tasks <= 0 || tasks >= count_limit) break;
    if (node < nodes) return static_cast<int>(tasks);
    node -= nodes;
  }
  return 0;
}

}  // namespace

Texts process_variables() {
  Texts variables;
  for (char** entry = environ; *entry != nullptr; ++entry) add_variable(variables, *entry);
  return variables;
}

Launcher identify_launcher(const Texts& variables, pid_t process, pid_t group) {
  const auto text = [&](std::string_view name) {
    const auto found = variables.find(std::string(name));
    return found == variables.end() ? "" : found->second;
  };
  const auto count = [&](const VariableNames& names) -> std::optional<int> {
    for (const std::string_view name : names) {
      const std::int64_t value = to_integer(text(name)).value_or(-1);
      if (value >= 0 && value < count_limit) return static_cast<int>(value);
    }
    return std::nullopt;
  };
  // In a Slurm job, the ranks of mpirun and Hydra inherit the variables of the step that holds
  // their daemons, even those of its PMIx.
  const bool by_mpirun = count(mpirun.task).has_value();
  const bool by_hydra = !by_mpirun && count(hydra.local_task) && count(hydra.task);
  const Bootstrap bootstrap = by_hydra                          ? Bootstrap::pmi
                              : variables.contains("PMIX_RANK") ? Bootstrap::pmix
                              : variables.contains("PMI_RANK")  ? Bootstrap::pmi
                                                                : Bootstrap::none;
  // A batch script has no step id, and salloc's interactive step has one just below 2^32.
  const auto step = count({"SLURM_STEP_ID", "SLURM_STEPID"});
  const bool slurms_bootstrap = bootstrap == Bootstrap::pmix
                                    ? text("PMIX_NAMESPACE").starts_with("slurm.")
                                    : variables.contains("PMI_JOBID") && !by_hydra;
  const bool by_srun = !by_mpirun && step && (bootstrap == Bootstrap::none || slurms_bootstrap);
  if (!by_mpirun && !by_srun && bootstrap == Bootstrap::none) return {};

  const LauncherVariables& own = by_mpirun ? mpirun : by_hydra ? hydra : by_srun ? srun : mpiexec;
  Launcher launcher{.name = own.launcher,
                    .task = count(own.task).value_or(0),
                    .tasks = count(own.tasks).value_or(0),
                    .bootstrap = bootstrap,
                    .direct = process == (by_srun ? count({"SLURM_TASK_PID"}) : group),
                    .open_mpi_job = to_integer(text("OMPI_MCA_ess_base_jobid"))};
  const int local_tasks = by_srun ? tasks_on_node(text("SLURM_STEP_TASKS_PER_NODE"),
                                                  count({"SLURM_NODEID"}).value_or(count_limit))
                                  : count(own.local_tasks).value_or(0);
  if (const int local_task = count(own.local_task).value_or(count_limit);
      local_task < local_tasks) {
    launcher.local_task = local_task;
    launcher.local_tasks = local_tasks;
  }
  const std::string job_step = step ? fmt::format("{}.{}", text("SLURM_JOB_ID"), *step) : "";
  if (by_srun) launcher.slurm_step = job_step;
  if (bootstrap != Bootstrap::none && (step || variables.contains("PMIX_NAMESPACE"))) {
    launcher.launch_id = fmt::format("{} {} {} {} {}", getuid(), own.launcher,
                                     text("PMIX_NAMESPACE"), text("PMIX_SERVER_TMPDIR"), job_step);
  }
  return launcher;
}

const Launcher& current_launcher() {
  // MPI_Init gives a lone process the variables of a launched one, so the first answer is kept.
  static const Launcher launcher = identify_launcher(process_variables(), getpid(), getpgrp());
  return launcher;
}

Launcher launcher_of(pid_t process) {
  Texts variables;
  std::ifstream file(fmt::format("/proc/{}/environ", process));
  for (std::string setting; std::getline(file, setting, '\0');) add_variable(variables, setting);
  return identify_launcher(variables, process, getpgid(process));
}

}  // namespace moebench
