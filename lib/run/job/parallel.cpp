#include "run/job/parallel.hpp"

#include <algorithm>

#include "base/units.hpp"
#include "run/job/backends.hpp"
#include "run/launch/preflight.hpp"

namespace moebench {
namespace {

double timeout_of(const Arguments& arguments) {
  try {
    return parse_seconds(arguments.text("--timeout"), "--timeout");
  } catch (const InputError&) {
    // It is refused once MPI runs, so that only one rank says so.
    return 120;
  }
}

bool wants_gpus(const Arguments& arguments) {
  try {
    return std::ranges::any_of(wanted_routes(arguments), &RouteInfo::on_gpu);
  } catch (const InputError&) {
    return false;
  }
}

void link_watchdogs(Watchdog& watchdog) {
  const auto world = MpiRanks::world();
  const bool leads = world->rank() == 0;
  const std::string contact =
      world->broadcast(leads ? watchdog.lead(world->size(), world->nodes() > 1) : "", 0);
  if (!leads) watchdog.follow(world->rank(), contact, world->node() == 0);
}

}  // namespace

ExitStatus run_parallel(const std::string& command, std::span<const Option> options,
                        const Arguments& arguments, bool threads, const Texts& gpu_variables,
                        Watchdog::Tables write_tables,
                        const std::function<ExitStatus(const MpiSession&, Watchdog&)>& action) {
  if (wants_gpus(arguments)) set_gpu_variables(gpu_variables);
  // Static, so that it still watches while the libraries that start after it shut down at exit.
  static Watchdog watchdog(timeout_of(arguments), std::move(write_tables));
  Heartbeat& heartbeat = watchdog.heartbeat();
  const MpiSession session(threads);
  const ExitStatus status = session.run([&] {
    heartbeat.begin(Phase::starting);
    try {
      require_one_job(command, options, arguments);
      link_watchdogs(watchdog);
      return action(session, watchdog);
    } catch (const InputError&) {
      throw;
    } catch (const std::exception& failure) {
      watchdog.fail(failure);
    }
  });
  watchdog.finish(status);
  return status;
}

}  // namespace moebench
