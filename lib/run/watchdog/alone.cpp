#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>

#include "base/clock.hpp"
#include "run/watchdog/roles.hpp"
#include "run/watchdog/run_saver.hpp"

namespace moebench::watch {
namespace {

/// Only the watchdog that holds this lock reports for its host. Nothing if another has it.
std::optional<Descriptor> take_host_lock() {
  const std::string& identity = current_launcher().launch_id;
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  // A name that starts with a zero is no file, and goes with its socket.
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format_to(address.sun_path + 1, "moebench {:x}", std::hash<std::string>()(identity));
  const bool taken =
      !identity.empty() &&
      bind(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 &&
      errno == EADDRINUSE;
  return taken ? std::nullopt : std::optional(std::move(socket));
}

/// All ranks, as far as this host shows them.
std::vector<RankState> survey(const RankMonitor& monitor, std::span<const Neighbour> around,
                              bool leader_silent) {
  const RankState own = monitor.rank_state();
  std::vector<RankState> all = unknown_ranks(std::max(current_launcher().tasks, own.rank + 1));
  if (leader_silent) all[0].condition = Condition::silent;
  const auto mark = [&](Condition condition, const auto& test) {
    for (const Neighbour& one : around) {
      if (std::cmp_greater_equal(one.rank, all.size()) || !test(one)) continue;
      all[one.rank].condition = condition;
      all[one.rank].host = own.host;
    }
  };
  if (own.position.phase == Phase::starting_mpi) {
    mark(Condition::unstarted, [](const Neighbour&) { return true; });
    mark(Condition::busy, [](const Neighbour& one) { return one.watchdog; });
    // Nobody leaves MPI_Init before all have entered it.
    for (RankState& one : all) one.position_known = one.condition == Condition::busy;
  }
  mark(Condition::stopped, [](const Neighbour& one) { return one.stopped; });
  all[own.rank] = own;
  // Whether the others sleep too is not known.
  if (own.condition == Condition::asleep) all[own.rank].condition = Condition::busy;
  return all;
}

/// Returns unless the launcher or a neighbour ends the run in that time.
void defer(RankMonitor& monitor, double seconds, bool until_signal) {
  for (const double end = now_seconds() + seconds; now_seconds() < end; monitor.wait()) {
    if (monitor.done()) _exit(0);
    if (until_signal && monitor.cause()) monitor.end_rank();
  }
}

[[noreturn]] void end_alone(RankMonitor& monitor, const Cause& cause, bool leader_silent) {
  const bool hang = cause.reason == Reason::hang;
  // Whoever else got the signal or sees the death, rank 0 hears of it and reports.
  if (!hang && cause.reason != Reason::failure && monitor.rank() != 0 && !leader_silent)
    monitor.end_rank();
  if (cause.reason == Reason::death && monitor.run().empty()) monitor.end_rank();
  const auto lock = take_host_lock();
  if (!lock) {
    defer(monitor, 60, hang);
    monitor.end_rank();
  }
  const std::vector<Neighbour> around = neighbours();
  const std::vector<RankState> all = survey(monitor, around, leader_silent);
  const auto any = [&](Condition condition) {
    return std::ranges::count(all, condition, &RankState::condition) > 0;
  };
  const bool culprit_here = any(Condition::stopped) || any(Condition::unstarted);
  const bool other_hosts = any(Condition::unreachable);
  if (hang && !culprit_here && other_hosts) {
    // A host that knows the culprit goes first, and then low ranks before high ones.
    const bool early = monitor.rank() == 0 || all[0].position_known;
    defer(monitor, early ? 3 : 5 + std::min(0.1 * monitor.rank(), 20.0), true);
  }

  const std::string message = explain(cause, all, monitor.timeout_seconds());
  monitor.suspend();
  RunSaver(monitor, [] {}).report(cause, message);
  for (const Neighbour& one : around) {
    if (one.watchdog) sigqueue(one.process, SIGUSR1, {});
  }
  for (const Neighbour& one : around) {
    if (!one.stopped || !one.same_program) continue;
    if (!one.watchdog) kill(one.process, SIGTERM);
    kill(one.process, SIGCONT);
  }
  if (other_hosts || leader_silent || any(Condition::unstarted)) end_slurm_step();
  monitor.end_rank();
}

}  // namespace

void judge_alone(RankMonitor& monitor, bool leader_silent) {
  if (monitor.done()) _exit(0);
  if (const auto& cause = monitor.cause()) end_alone(monitor, *cause, leader_silent);
  if (monitor.idle_seconds() < monitor.timeout_seconds()) return;
  const std::array seen{monitor.rank_state(), RankState{}};
  if (leader_silent || seconds_left(seen, monitor.timeout_seconds()) <= 0)
    end_alone(monitor, {Reason::hang, monitor.rank()}, leader_silent);
}

Message watch_alone(RankMonitor& monitor, bool leader_silent) {
  for (;; monitor.wait()) {
    if (monitor.done()) _exit(0);
    if (auto role = monitor.take_role()) return *std::move(role);
    judge_alone(monitor, leader_silent);
  }
}

}  // namespace moebench::watch
