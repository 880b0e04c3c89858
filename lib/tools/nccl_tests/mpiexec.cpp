#include "tools/nccl_tests/mpiexec.hpp"

#include <mpi.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "base/files.hpp"
#include "base/process.hpp"
#include "base/system_files.hpp"
#include "base/units.hpp"
#include "run/launch/launcher.hpp"

namespace moebench {
namespace {

constexpr const char* relay_name = "moebench-relay";
constexpr const char* relay_variable = "MOEBENCH_RELAY_FOLDER";
/// Other processes ignore it, so it does no harm if a relay is gone and its id has been reused.
constexpr int status_signal = SIGURG;
constexpr const char* relaunched_variable = "MOEBENCH_RELAUNCHED";

/// What a scheduler or a launcher tells its processes about their job. What users set to choose a
/// network or to find an installation stays.
bool describes_launch(std::string_view name) {
  const auto any = [&](std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts, [&](auto start) { return name.starts_with(start); });
  };
  if (name.ends_with("_IFACE") || name.ends_with("_PREFIX") || name.ends_with("_if_include") ||
      name.ends_with("_if_exclude"))
    return false;
  if (any({"OMPI_MCA_", "PRTE_MCA_", "PMIX_MCA_"})) {
    name.remove_prefix(std::string_view("OMPI_MCA_").size());
    return any({"orte_", "prte_", "ess", "plm", "ras", "rmaps", "schizo", "hwloc_base_",
                "initial_wdir", "num_procs", "mpi_oversubscribe"}) ||
           name == "pmix";
  }
  return any({"SLURM", "PBS_", "LSB_", "PE_HOSTFILE", "FLUX_", "PALS_", "OMPI_", "PRTE_", "PMIX_",
              "PMI_", "HYDRA_", "HYDI_", "MPI_LOCAL", "MPIR_CVAR_CH3_INTERFACE_HOSTNAME",
              "I_MPI_HYDRA_", "I_MPI_PMI", "I_MPI_PIN", "I_MPI_INFO_", "I_MPI_PERHOST"});
}

/// Each MPI ignores the settings of the others, as it would not their flags.
std::vector<std::string> with_agent(const std::string& agent) {
  // Open MPI does not start unless it finds one of the list, even where it will call none.
  // Containers often have no ssh, and other hosts not this agent.
  const std::string list = agent + " : false";
  return {"env", "OMPI_MCA_plm_rsh_agent=" + list, "PRTE_MCA_plm_ssh_agent=" + list,
          "HYDRA_LAUNCHER_EXEC=" + agent, "I_MPI_HYDRA_BOOTSTRAP_EXEC=" + agent};
}

}  // namespace

std::optional<std::string> find_mpiexec() {
  const std::string named = value_or(process_variables(), "MOEBENCH_MPIEXEC");
  if (!named.empty()) return find_program({{named}});
#ifdef CRAY_MPICH_VERSION
  return std::nullopt;
#else
  // CMake may have found srun, which could not start tasks inside a task.
  const std::string built = std::filesystem::path(MOEBENCH_MPIEXEC).filename();
  return built.starts_with("mpi") ? find_program({{MOEBENCH_MPIEXEC}}) : std::nullopt;
#endif
}

void leave_launch() {
  for (const auto& [name, value] : process_variables()) {
    if (describes_launch(name)) unsetenv(name.c_str());
  }
  for (const auto& [name, value] :
       Texts{{relaunched_variable, "1"},
             {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
             {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
             {"OMPI_MCA_orte_default_hostfile", "/dev/null"},
             {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
             {"OMPI_MCA_hwloc_base_binding_policy", "none"},
             {"PRTE_MCA_prte_default_hostfile", "/dev/null"},
             {"PRTE_MCA_rmaps_default_mapping_policy", "slot:oversubscribe"},
             {"PRTE_MCA_hwloc_default_binding_policy", "none"},
             {"I_MPI_PIN", "off"}})
    setenv(name.c_str(), value.c_str(), 1);
}

bool is_relaunched() { return std::getenv(relaunched_variable) != nullptr; }

std::vector<std::string> mpiexec_here(const std::string& mpiexec, int ranks) {
  std::vector<std::string> words = with_agent("false");
  words.insert(words.end(), {mpiexec, "-n", std::to_string(ranks)});
  return words;
}

std::vector<std::string> mpiexec_on(const std::string& mpiexec, std::span<const HostRanks> hosts,
                                    const std::filesystem::path& folder) {
  std::vector<std::string> slots;
  int ranks = 0;
  for (const HostRanks& host : hosts) {
    slots.push_back(fmt::format("{}:{}", host.name, host.ranks));
    ranks += host.ranks;
  }
  // A link, since a script could not run from a folder that is mounted noexec.
  std::filesystem::create_symlink(std::filesystem::read_symlink("/proc/self/exe"),
                                  folder / relay_name);
  std::filesystem::create_directory(folder / "commands");

  std::vector<std::string> words = with_agent(folder / relay_name);
  // mpiexec must start every daemon itself, by the host's whole name, and none may detach.
  words.insert(
      words.end(),
      {fmt::format("{}={}", relay_variable, folder.string()), "OMPI_MCA_plm_rsh_no_tree_spawn=1",
       "OMPI_MCA_orte_keep_fqdn_hostnames=1", "OMPI_MCA_orte_leave_session_attached=1",
       "OMPI_MCA_routed=direct", "PRTE_MCA_plm_ssh_no_tree_spawn=1",
       "PRTE_MCA_prte_keep_fqdn_hostnames=1", "PRTE_MCA_prte_leave_session_attached=1",
       "HYDRA_LAUNCHER=ssh", "I_MPI_HYDRA_BOOTSTRAP=ssh",
       fmt::format("I_MPI_HYDRA_BRANCH_COUNT={}", hosts.size()), mpiexec, "-n",
       std::to_string(ranks)});
#ifdef OPEN_MPI
  words.insert(words.end(), {"--host", join(slots, ",")});
#else
  replace_file(folder / "hosts", join(slots, "\n") + '\n');
  // Ranks get their own host's variables, and not those of the first.
  words.insert(words.end(), {"-machinefile", folder / "hosts", "-genvnone"});
#endif
  return words;
}

std::optional<int> relay_command(std::span<const std::string> words) {
  const char* folder = std::getenv(relay_variable);
  if (folder == nullptr || std::filesystem::path(words[0]).filename() != relay_name)
    return std::nullopt;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigset_t awaited;
  sigemptyset(&awaited);
  sigaddset(&awaited, status_signal);
  sigprocmask(SIG_BLOCK, &awaited, nullptr);
  replace_file(fmt::format("{}/commands/{}", folder, getpid()), join(words.subspan(1), {"\0", 1}));
  siginfo_t news{};
  while (sigwaitinfo(&awaited, &news) < 0) {
  }
  return news.si_value.sival_int;
}

void Relay::finish(int status) {
  if (process > 0) sigqueue(std::exchange(process, 0), status_signal, {.sival_int = status});
}

std::vector<Relay> find_relays(std::span<const HostRanks> hosts,
                               const std::filesystem::path& folder) {
  std::vector<Relay> relays(hosts.size());
  for (const std::filesystem::path& file : entries_of(folder / "commands")) {
    const std::optional<std::int64_t> process = to_integer(file.filename().string());
    if (!process) continue;
    // Options for ssh, the host, and its command.
    const std::vector<std::string> words = split(read_bytes(file, mib), '\0');
    const auto name = std::ranges::find_first_of(words, hosts, {}, {}, &HostRanks::name);
    if (name == words.end()) continue;
    relays[std::ranges::find(hosts, *name, &HostRanks::name) - hosts.begin()] = {
        join({name + 1, words.end()}, " "), static_cast<pid_t>(*process)};
  }
  return relays;
}

}  // namespace moebench
