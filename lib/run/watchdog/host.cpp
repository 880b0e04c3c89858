#include "run/watchdog/host.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "base/process.hpp"
#include "base/strings.hpp"
#include "base/system_files.hpp"
#include "base/units.hpp"
#include "run/launch/launcher.hpp"

namespace moebench::watch {
namespace fs = std::filesystem;
namespace {

/// The job's number in a name such as vader_segment.HOST.JOB.RANK. MPICH's is its own job.
std::string job_of_segment(const std::string& name) {
  if (name.starts_with("mpich_shm_")) return name;
  const auto fields = split(name, '.');
  const bool known = fields.front() == "vader_segment" || fields.front() == "sm_segment";
  return known && fields.size() > 2 ? fields[fields.size() - 2] : "";
}

}  // namespace

ProcessState state_of(pid_t process) {
  const std::vector<std::string> fields = process_stat(process);
  if (fields.size() < 22) return {};
  const auto number = [&](std::size_t i) { return to_finite(fields[i]).value_or(0); };
  return {fields[0][0], (number(11) + number(12)) / static_cast<double>(sysconf(_SC_CLK_TCK)),
          number(21) * static_cast<double>(sysconf(_SC_PAGESIZE))};
}

std::vector<Neighbour> neighbours() {
  std::vector<Neighbour> found;
  const std::string& launch = current_launcher().launch_id;
  if (launch.empty()) return found;
  for (const fs::path& folder : entries_of("/proc")) {
    const auto process = static_cast<pid_t>(to_integer(folder.filename().string()).value_or(0));
    const Launcher launcher = launcher_of(process);
    if (launcher.launch_id != launch) continue;
    std::error_code gone;
    found.push_back({process, launcher.task, first_line(folder / "comm") == process_name,
                     fs::equivalent(folder / "exe", "/proc/self/exe", gone),
                     state_of(process).stopped()});
  }
  return found;
}

void end_slurm_step() {
  const Launcher& launcher = current_launcher();
  if (launcher.slurm_step.empty() || launcher.tasks < 2) return;
  for (const char* signal : {"--signal=CONT", "--signal=TERM"})
    run_process({.words = {"scancel", signal, launcher.slurm_step}, .timeout_seconds = 20});
}

Segments::Segments() {
  if (const auto job = current_launcher().open_mpi_job) jobs_.insert(fmt::format("{:x}", *job));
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
