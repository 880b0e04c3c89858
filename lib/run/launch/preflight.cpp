#include "run/launch/preflight.hpp"

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "base/error.hpp"
#include "run/launch/environment.hpp"

namespace moebench {
namespace {

// The names of settings that are no options.
constexpr const char* build_name = "the build";
constexpr const char* command_name = "the command";
constexpr const char* error_name = "error";

#ifdef OPEN_MPI
/// Open MPI speaks PMIx. Before version 5 it can also be built with a component for a site's PMI,
/// though no such build has been tried.
bool mpi_can_start(const Launcher& launcher) {
  if (launcher.slurm_step.empty() || launcher.bootstrap == Bootstrap::pmix) return true;
  // The tool interface is the one part of MPI that works before MPI_Init.
  int unused = 0;
  if (MPI_T_init_thread(MPI_THREAD_SINGLE, &unused) != MPI_SUCCESS) return true;
  const auto has = [&](const char* component) {
    return MPI_T_category_get_index(component, &unused) == MPI_SUCCESS;
  };
  return has("opal_pmix_s1") || has("opal_pmix_cray") ||
         (launcher.bootstrap == Bootstrap::pmi && has("opal_pmix_s2"));
}
#else
/// The others may use Slurm's PMI library, which leaves no trace in the variables. Where they find
/// nothing they start each task alone, which the count of tasks then shows.
bool mpi_can_start(const Launcher& /*launcher*/) { return true; }
#endif

void require_all_tasks() {
  const Launcher& launcher = current_launcher();
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (launcher.tasks == 0 || launcher.tasks == ranks) return;
  const std::string reason = fmt::format(
      "{} started {}, but MPI's world has {}; {}use the launcher of the MPI that moebench was "
      "built with ({})",
      launcher.name, counted(launcher.tasks, "task"), counted(ranks, "rank"),
      launcher.slurm_step.empty() ? ""
                                  : "give srun --mpi=pmix (--mpi=pmi2 for MPICH and its kin), or ",
      mpi_library());
  if (ranks == 1) refuse_alone(reason);
  throw InputError("{}", reason);
}

/// What is most wrong with the job; empty if nothing is.
std::string objection(std::span<const Variant> variants) {
  const std::vector<Disagreement> all = disagreements(variants);
  const auto about = [&](std::string_view name) {
    const auto found = std::ranges::find(all, name, &Disagreement::name);
    return found == all.end() ? nullptr : &*found;
  };
  if (const Disagreement* build = about(build_name)) {
    return fmt::format("ranks run different builds: {}; put the same program and MPI on all nodes",
                       describe(*build));
  }
  if (const Disagreement* error = about(error_name)) {
    const auto side = std::find_if(error->sides.begin(), error->sides.end(),
                                   [](const auto& one) { return one.value.has_value(); });
    return fmt::format("ranks have different command lines, and on {}: {}", name_ranks(side->ranks),
                       side->value.value_or(""));
  }
  if (variants[0].settings.contains(error_name)) return variants[0].settings.at(error_name);
  const char* fix = "give every rank the same command line";
  if (const Disagreement* command = about(command_name))
    return fmt::format("ranks run different commands: {}; {}", describe(*command), fix);
  std::string options;
  for (const Disagreement& one : all) options += describe(one) + "; ";
  return all.empty() ? "" : fmt::format("ranks have different options: {}{}", options, fix);
}

std::string agreed_objection(Texts settings) {
  require_all_tasks();
  settings[build_name] = describe_build();
  const std::vector<Variant> variants = gather_variants(MPI_COMM_WORLD, settings);
  return MpiRanks::world()->broadcast(variants.empty() ? "" : objection(variants), 0);
}

}  // namespace

std::string start_obstacle(const Launcher& launcher) {
  if (mpi_can_start(launcher)) return "";
  return fmt::format(
      "this Slurm step {}, so MPI cannot start; use 'srun --mpi=pmix', or, if 'srun --mpi=list' "
      "has no pmix or this is a shell, use mpirun inside the allocation",
      launcher.bootstrap == Bootstrap::pmi ? "offers PMI-2, which this Open MPI was built without"
                                           : "offers neither PMI nor PMIx");
}

void require_one_job(const std::string& command, std::span<const Option> options,
                     const Arguments& arguments) {
  Texts settings{{command_name, command}};
  for (const Option& option : options) {
    if (arguments.given(option.name)) {
      settings[option.name] =
          option.value_name.empty() ? "" : join(arguments.values(option.name), ",");
    }
  }
  const std::string reason = agreed_objection(std::move(settings));
  if (!reason.empty()) throw InputError("{}", reason);
}

void refuse_job(const std::string& usage_error) {
  throw InputError("{}", agreed_objection({{error_name, usage_error}}));
}

void refuse_alone(const std::string& reason) {
  const Launcher& launcher = current_launcher();
  if (launcher.tasks <= 1 && launcher.task == 0) throw InputError("{}", reason);
  // A launcher may end all tasks when one fails, and then gives the signal as the status. So each
  // leaves the others time to get here.
  std::signal(SIGTERM, SIG_IGN);
  if (launcher.task == 0) print_failure(InputError("{}", reason));
  std::this_thread::sleep_for(std::chrono::seconds(1));
  int started = 0;
  MPI_Initialized(&started);
  if (started != 0) MPI_Finalize();
  std::_Exit(static_cast<int>(ExitStatus::bad_input));
}

}  // namespace moebench
