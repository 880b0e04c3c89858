#include "tools/nccl_tests/relaunch.hpp"

#include <sys/auxv.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>

#include "base/clock.hpp"
#include "base/files.hpp"
#include "base/system_files.hpp"
#include "base/units.hpp"
#include "run/launch/mpi_session.hpp"
#include "run/launch/preflight.hpp"
#include "tools/nccl_tests/mpiexec.hpp"
#include "tools/nccl_tests/standby.hpp"
#include "tools/nccl_tests/temporary_folder.hpp"

namespace moebench {
namespace {

using Words = std::vector<std::string>;

/// The command that needs no ranks to be started for it.
std::string equivalent(const NcclTestsCall& call, int tasks) {
  Words words{current_launcher().slurm_step.empty() ? "mpirun" : "srun", "-n",
              std::to_string(tasks * call.gpus_per_task())};
  words.insert(words.end(), call.typed.begin(), call.typed.end());
  if (call.sweep.gpus > 1) words.insert(words.end(), {"-g", "1"});
  if (call.sweep.threads > 1) words.insert(words.end(), {"-t", "1"});
  return "start a rank for each GPU yourself: " + one_line(quoted(words));
}

std::string require_mpiexec(const NcclTestsCall& call, int tasks) {
  if (const auto mpiexec = find_mpiexec()) return *mpiexec;
  throw InputError(
      "-g and -t need this MPI's mpiexec, and it is not there; name it in MOEBENCH_MPIEXEC, or {}",
      equivalent(call, tasks));
}

/// The launcher's words, and then this call's. The program keeps the name that it was called by.
Words with_call(Words words, const NcclTestsCall& call) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* program = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  words.push_back(std::filesystem::absolute(program));
  words.insert(words.end(), call.typed.begin() + 1, call.typed.end());
  return words;
}

/// The CPUs for a task's ranks. mpirun binds a task to as little as one core, so there they are
/// those of the task's parent.
cpu_set_t task_cpus() {
  cpu_set_t cpus{};
  sched_getaffinity(0, sizeof cpus, &cpus);
  if (current_launcher().name.empty() || !current_launcher().slurm_step.empty()) return cpus;
  const Words task = process_stat(getpgrp());
  cpu_set_t more{};
  if (task.size() > 1)
    sched_getaffinity(static_cast<pid_t>(to_integer(task[1]).value_or(0)), sizeof more, &more);
  CPU_OR(&cpus, &cpus, &more);
  return cpus;
}

/// Open MPI sees neither a mask of CPUs nor, with a list of hosts, that they are too few.
Words yielding_if_crowded(Words words, const cpu_set_t& cpus, int ranks) {
  if (CPU_COUNT(&cpus) < ranks)
    words.insert(words.begin(), {"env", "OMPI_MCA_mpi_yield_when_idle=1"});
  return words;
}

[[noreturn]] void relaunch_alone(const NcclTestsCall& call) {
  const int ranks = call.gpus_per_task();
  const Words words = with_call(mpiexec_here(require_mpiexec(call, 1), ranks), call);
  const cpu_set_t cpus = task_cpus();
  leave_launch();
  become(yielding_if_crowded(words, cpus, ranks), cpus);
}

/// The tasks of a launcher, as they start the ranks together. All steps are collective.
class Relaunch {
 public:
  Relaunch(const NcclTestsCall& call, Standby& child, const cpu_set_t& own_cpus)
      : call_(call), child_(child) {
    struct Task {
      utsname system;
      cpu_set_t cpus;
    } own{.cpus = own_cpus};
    uname(&own.system);
    const std::vector<Task> tasks = world_->all_gather(own);
    for (int task = 0; task < world_->size(); ++task) {
      const std::string name = tasks[task].system.nodename;
      if (name == own.system.nodename) CPU_OR(&cpus_, &cpus_, &tasks[task].cpus);
      if (hosts_.empty() || hosts_.back().name != name) {
        if (std::ranges::count(hosts_, name, &HostRanks::name) > 0) {
          throw InputError(
              "-g and -t need a host's tasks to follow each other, which those of {} do not; place "
              "them so, or {}",
              name, equivalent(call, world_->size()));
        }
        if (task == world_->rank()) led_host_ = std::ssize(hosts_);
        hosts_.push_back({name});
      }
      hosts_.back().ranks += call.gpus_per_task();
    }
  }

  ExitStatus run() {
    std::string mpiexec;
    agree_on_input(*world_, [&] {
      if (world_->rank() == 0) mpiexec = require_mpiexec(call_, world_->size());
    });
    if (hosts_.size() > 1) {
      start_on_hosts(mpiexec);
    } else if (world_->rank() == 0) {
      start(with_call(mpiexec_here(mpiexec, hosts_[0].ranks), call_));
    }
    return await_end();
  }

 private:
  /// All tasks stay, since a launcher may end the job when one has gone.
  ExitStatus await_end() {
    for (;;) {
      // That of mpiexec, and then those of the other hosts' daemons.
      std::vector<double> statuses(hosts_.size(), -1);
      if (led_host_ >= 0) statuses[led_host_] = child_.wait(0.25).value_or(-1);
      world_->rest();
      world_->max(statuses);
      if (statuses[0] >= 0)
        return static_cast<ExitStatus>(
            std::min(static_cast<int>(statuses[0]), static_cast<int>(ExitStatus::unfinished)));
      for (std::size_t host = 1; host < relays_.size(); ++host) {
        if (statuses[host] >= 0) relays_[host].finish(static_cast<int>(statuses[host]));
      }
    }
  }

  void start(const Words& words) {
    child_.start(yielding_if_crowded(words, cpus_, hosts_[led_host_].ranks), cpus_);
  }

  void start_on_hosts(const std::string& mpiexec) {
    agree_on_input(*world_, [&] {
      if (world_->rank() != 0) return;
      const std::filesystem::path folder = make_temporary_folder();
      const std::shared_ptr<void> remover(nullptr, [&](void*) { remove_temporary_folder(folder); });
      start(with_call(mpiexec_on(mpiexec, hosts_, folder), call_));
      await_relays(folder);
    });
    Words commands;
    commands.reserve(relays_.size());
    for (const Relay& relay : relays_) commands.push_back(relay.command);
    const Words all = split(world_->broadcast(join(commands, {"\0", 1}), 0), '\0');
    if (led_host_ > 0) start({"/bin/sh", "-c", all[led_host_]});
  }

  void await_relays(const std::filesystem::path& folder) {
    constexpr double patience_seconds = 60;
    for (const double end = now_seconds() + patience_seconds;;) {
      const bool ended = child_.wait(0.05).has_value();
      relays_ = find_relays(hosts_, folder);
      const auto missing =
          std::ranges::find(relays_.begin() + 1, relays_.end(), 0, &Relay::process);
      if (missing == relays_.end()) return;
      if (!ended && now_seconds() < end) continue;
      throw InputError("mpiexec did not start the ranks of -g and -t on {}; {}",
                       hosts_[missing - relays_.begin()].name, equivalent(call_, world_->size()));
    }
  }

  const NcclTestsCall& call_;
  Standby& child_;
  std::unique_ptr<MpiRanks> world_ = MpiRanks::world();
  std::vector<HostRanks> hosts_;
  /// On the first task, if there are several hosts.
  std::vector<Relay> relays_;
  /// The host whose first task this is, or -1.
  std::ptrdiff_t led_host_ = -1;
  /// Of all tasks on this host.
  cpu_set_t cpus_{};
};

}  // namespace

bool needs_relaunch(const NcclTestsCall& call) {
  return call.gpus_per_task() > 1 && !is_relaunched();
}

ExitStatus relaunch(const NcclTestsCall& call, const Request& request) {
  const Launcher& launcher = current_launcher();
  const bool typed_in_shell = !launcher.direct && isatty(STDIN_FILENO) != 0;
  if (launcher.name.empty() || launcher.tasks == 1 || typed_in_shell) relaunch_alone(call);
  // That is how sites check each node by itself, with an nccl-tests that was built without MPI.
  if (launcher.bootstrap == Bootstrap::none && !call.typed[0].ends_with("_mpi")) {
    if (launcher.task == 0) {
      std::fputs(
          "moebench: warning: each task makes a test of its own, since the launcher does not join "
          "them. For one test of all, give srun --mpi=pmix (or pmi2).\n",
          stderr);
    }
    relaunch_alone(call);
  }
  if (const std::string obstacle = start_obstacle(launcher); !obstacle.empty())
    refuse_alone(obstacle);

  const cpu_set_t cpus = task_cpus();
  Standby child(leave_launch);
  const MpiSession session;
  return session.run([&] {
    require_one_job(request.command->name, request.command->options, request.arguments);
    return Relaunch(call, child, cpus).run();
  });
}

}  // namespace moebench
