#include "run/watchdog/host.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <optional>

#include "base/process.hpp"
#include "base/strings.hpp"
#include "base/system_files.hpp"
#include "base/units.hpp"

namespace moebench::watch {
namespace fs = std::filesystem;
namespace {

/// The variables with which a process started.
class Variables {
 public:
  explicit Variables(const fs::path& process = "/proc/self") {
    std::ifstream file(process / "environ");
    for (std::string setting; std::getline(file, setting, '\0');) {
      const std::size_t equals = setting.find('=');
      if (equals != std::string::npos)
        values_[setting.substr(0, equals)] = setting.substr(equals + 1);
    }
  }

  std::string text(const std::string& name) const {
    return values_.contains(name) ? values_.at(name) : "";
  }
  std::optional<int> first_number(std::initializer_list<const char*> names) const {
    for (const char* name : names) {
      if (const auto number = to_integer(text(name)); number >= 0 && number < (1 << 24))
        return static_cast<int>(number.value_or(0));
    }
    return std::nullopt;
  }
  std::optional<int> rank() const {
    return first_number({"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"});
  }
  std::string identity() const {
    if (!rank() || (text("PMIX_NAMESPACE").empty() && text("SLURM_STEP_ID").empty())) return "";
    return fmt::format("{} {} {} {}.{}", getuid(), text("PMIX_NAMESPACE"),
                       text("PMIX_SERVER_TMPDIR"), text("SLURM_JOB_ID"), text("SLURM_STEP_ID"));
  }

 private:
  std::map<std::string, std::string> values_;
};

/// The job's number in a name such as vader_segment.HOST.JOB.RANK or osc_sm.HOST.JOB.RANK.WINDOW.
std::string job_of_segment(const std::string& name) {
  const auto fields = split(name, '.');
  const std::string& kind = fields.front();
  const std::size_t from_end = kind == "vader_segment" || kind == "sm_segment" ? 2
                               : kind == "osc_sm"                              ? 3
                                                                               : SIZE_MAX;
  return from_end < fields.size() ? fields[fields.size() - from_end] : "";
}

}  // namespace

ProcessState state_of(pid_t process) {
  const std::vector<std::string> fields = process_stat(process);
  if (fields.size() < 22) return {};
  const auto number = [&](std::size_t i) { return to_finite(fields[i]).value_or(0); };
  return {fields[0][0], (number(11) + number(12)) / static_cast<double>(sysconf(_SC_CLK_TCK)),
          number(21) * static_cast<double>(sysconf(_SC_PAGESIZE))};
}

int launched_rank() { return Variables().rank().value_or(0); }

int launched_ranks() {
  const Variables own;
  if (!own.rank()) return 1;
  return own.first_number({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}).value_or(1);
}

std::string launch_identity() { return Variables().identity(); }

std::vector<Neighbour> neighbours() {
  std::vector<Neighbour> found;
  const std::string identity = launch_identity();
  if (identity.empty()) return found;
  for (const fs::path& folder : entries_of("/proc")) {
    const auto process = static_cast<pid_t>(to_integer(folder.filename().string()).value_or(0));
    if (process == 0) continue;
    const Variables variables(folder);
    if (variables.identity() != identity) continue;
    std::error_code gone;
    found.push_back(
        {process, variables.rank().value_or(0), first_line(folder / "comm") == process_name,
         fs::equivalent(folder / "exe", "/proc/self/exe", gone), state_of(process).stopped()});
  }
  return found;
}

void end_slurm_step() {
  const Variables own;
  // mpirun starts its daemons as a step too, but kills its own ranks.
  if (own.text("SLURM_STEP_ID").empty() || !own.text("OMPI_COMM_WORLD_RANK").empty() ||
      own.first_number({"SLURM_STEP_NUM_TASKS"}) < 2 || !own.rank() ||
      own.first_number({"SLURM_PROCID"}) != own.rank()) {
    return;
  }
  const std::string step = own.text("SLURM_JOB_ID") + "." + own.text("SLURM_STEP_ID");
  for (const char* signal : {"--signal=CONT", "--signal=TERM"})
    run_process({.words = {"scancel", signal, step}, .timeout_seconds = 20});
}

Segments::Segments() {
  if (const auto job = to_integer(Variables().text("OMPI_MCA_ess_base_jobid")))
    jobs_.insert(fmt::format("{:x}", *job));
}

void Segments::learn(pid_t rank) {
  constexpr std::string_view folder = " /dev/shm/";
  std::ifstream maps(fmt::format("/proc/{}/maps", rank));
  for (std::string line; std::getline(maps, line);) {
    const std::size_t at = line.find(folder);
    if (at != std::string::npos) jobs_.insert(job_of_segment(line.substr(at + folder.size())));
  }
  jobs_.erase("");
}

void Segments::remove() const {
  for (const fs::path& path : entries_of("/dev/shm")) {
    if (jobs_.contains(job_of_segment(path.filename()))) unlink(path.c_str());
  }
}

}  // namespace moebench::watch
