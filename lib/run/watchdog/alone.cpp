#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>

#include "base/clock.hpp"
#include "run/watchdog/ending.hpp"
#include "run/watchdog/roles.hpp"

namespace moebench::watch {
namespace {

/// The right to speak for this host, which one watchdog of a launch gets while it holds the socket.
std::optional<Descriptor> take_the_floor() {
  const std::string identity = launch_identity();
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
std::vector<Sighting> survey(const Ward& ward, std::span<const Neighbour> around,
                             bool leader_silent) {
  const Sighting own = ward.sighting();
  std::vector<Sighting> all(std::max(launched_ranks(), own.rank + 1));
  for (std::size_t rank = 0; rank < all.size(); ++rank) all[rank].rank = static_cast<int>(rank);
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
    for (Sighting& one : all) one.placed = one.condition == Condition::busy;
  }
  mark(Condition::stopped, [](const Neighbour& one) { return one.stopped; });
  all[own.rank] = own;
  // Whether the others sleep too is not known.
  if (own.condition == Condition::asleep) all[own.rank].condition = Condition::busy;
  return all;
}

/// Returns unless the launcher or a neighbour ends the run in that time.
void hold_back(Ward& ward, double seconds, bool until_signal) {
  for (const double end = now_seconds() + seconds; now_seconds() < end; ward.wait()) {
    if (ward.done()) _exit(0);
    if (ward.hushed() || (until_signal && ward.cause())) ward.release();
  }
}

[[noreturn]] void end_alone(Ward& ward, const Cause& cause, bool leader_silent) {
  const bool hang = cause.reason == Reason::hang;
  // Whoever else got the signal or sees the death, rank 0 hears of it and speaks.
  if (!hang && cause.reason != Reason::failure && ward.rank() != 0 && !leader_silent)
    ward.release();
  if (cause.reason == Reason::death && ward.run().empty()) ward.release();
  const auto floor = take_the_floor();
  if (!floor) {
    hold_back(ward, 60, hang);
    ward.release();
  }
  const std::vector<Neighbour> around = neighbours();
  const std::vector<Sighting> all = survey(ward, around, leader_silent);
  const auto any = [&](const auto& test) {
    return std::ranges::any_of(all, test, &Sighting::condition);
  };
  const bool culprit_here =
      any([](Condition one) { return one == Condition::stopped || one == Condition::unstarted; });
  const bool other_hosts = any([](Condition one) { return one == Condition::unlinked; });
  if (hang && !culprit_here && other_hosts) {
    // A host that knows the culprit goes first, and then low ranks before high ones.
    hold_back(ward, ward.rank() == 0 || all[0].placed ? 3 : 5 + std::min(0.1 * ward.rank(), 20.0),
              true);
  }

  const std::string message = explain(cause, all, ward.timeout_seconds());
  ward.park();
  Ending ending(ward, [] {});
  ending.announce(message);
  ending.settle(ending_notes(cause, message));
  if (ward.shares_run()) ending.write_tables();
  for (const Neighbour& one : around) {
    if (one.watchdog) sigqueue(one.process, SIGUSR1, {});
  }
  for (const Neighbour& one : around) {
    if (!one.stopped || !one.same_program) continue;
    if (!one.watchdog) kill(one.process, SIGTERM);
    kill(one.process, SIGCONT);
  }
  if (other_hosts || leader_silent ||
      any([](Condition one) { return one == Condition::unstarted; }))
    end_slurm_step();
  ward.release();
}

}  // namespace

Message watch_alone(Ward& ward, bool leader_silent) {
  for (;; ward.wait()) {
    if (ward.done()) _exit(0);
    if (ward.hushed()) ward.release();
    if (auto role = ward.take_role()) return *std::move(role);
    if (const auto& cause = ward.cause()) end_alone(ward, *cause, leader_silent);
    if (ward.idle_seconds() < ward.timeout_seconds()) continue;
    const std::array seen{ward.sighting(), Sighting{}};
    if (leader_silent || seconds_left(seen, ward.timeout_seconds()) <= 0)
      end_alone(ward, {Reason::hang, ward.rank()}, leader_silent);
  }
}

}  // namespace moebench::watch
