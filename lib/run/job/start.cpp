#include "run/job/start.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/units.hpp"
#include "run/job/backends.hpp"
#include "run/job/setup.hpp"
#include "run/launch/launcher.hpp"
#include "run/launch/preflight.hpp"

namespace moebench {
namespace {

bool can_meet_others(const Launcher& launcher) {
  return launcher.bootstrap != Bootstrap::none && start_obstacle(launcher).empty();
}

/// Runs what needs no MPI. Started as several tasks, it runs on the first. Called from a task's
/// script it just runs, since the other tasks may never call it and a step can start MPI only once.
ExitStatus run_serial(const Request& request, const std::string& command_line) {
  const auto serve = [&] {
    std::fputs(request.text.c_str(), stdout);
    return request.command != nullptr ? request.command->run(request.arguments, command_line)
                                      : ExitStatus::success;
  };
  const Launcher& launcher = current_launcher();
  if (!launcher.direct || launcher.tasks == 1) return serve();
  if (!can_meet_others(launcher)) return launcher.task == 0 ? serve() : ExitStatus::success;
  const MpiSession session;
  return session.run([&] {
    const Command command = request.command != nullptr ? *request.command : Command{"--help"};
    require_one_job(command.name, command.options, request.arguments);
    return session.rank() == 0 ? guarded(serve) : ExitStatus::success;
  });
}

double timeout_of(const Arguments& arguments) {
  try {
    return parse_seconds(arguments.text("--timeout"), "--timeout");
  } catch (const InputError&) {
    // It is refused once MPI runs, so that only one rank says so.
    return 120;
  }
}

PinOptions pin_options_of(const Arguments& arguments) {
  try {
    return read_pin_options(arguments);
  } catch (const InputError&) {
    return {Bind::none};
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

ExitStatus run_request(const Request& request, const std::string& command_line) {
  if (request.command == nullptr || !request.command->parallel)
    return run_serial(request, command_line);
  if (const std::string obstacle = start_obstacle(current_launcher()); !obstacle.empty())
    refuse_alone(obstacle);
  return request.command->run(request.arguments, command_line);
}

ExitStatus refuse_usage(const Program& program, std::span<const std::string> words,
                        const InputError& error) {
  const Launcher& launcher = current_launcher();
  const bool serial =
      words.size() > 1 && std::ranges::any_of(program.commands, [&](const Command& one) {
        return one.name == words[1] && !one.parallel;
      });
  const bool typed_in_shell = isatty(STDIN_FILENO) != 0;
  if (launcher.tasks == 1 || (!launcher.direct && (serial || typed_in_shell)))
    return print_failure(error);
  if (!can_meet_others(launcher)) refuse_alone(error.what());
  // The other ranks may have a good command line, and would wait in MPI_Init for this one.
  const MpiSession session;
  return session.run([&]() -> ExitStatus { refuse_job(error.what()); });
}

ExitStatus run_parallel(const std::string& command, std::span<const Option> options,
                        const Arguments& arguments, bool threads, const Texts& gpu_variables,
                        Watchdog::Tables write_tables,
                        const std::function<ExitStatus(const MpiSession&, Watchdog&)>& action) {
  if (wants_gpus(arguments)) set_gpu_variables(gpu_variables);
  // Static, so that it still watches while the libraries that start after it shut down at exit.
  static Watchdog watchdog(timeout_of(arguments), std::move(write_tables));
  Heartbeat& heartbeat = watchdog.heartbeat();
  const PinOptions pin = pin_options_of(arguments);
  const int level = threads           ? MPI_THREAD_SERIALIZED
                    : pin.threads > 1 ? MPI_THREAD_FUNNELED
                                      : MPI_THREAD_SINGLE;
  const MpiSession session(level, pin_early(current_launcher(), pin));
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
