#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "cli/command_line.hpp"
#include "commands.hpp"
#include "launch/launcher.hpp"
#include "launch/mpi_session.hpp"
#include "launch/preflight.hpp"
#include "nccl_tests.hpp"

namespace moebench {
namespace {

Program describe_program() {
  Program program{"moebench", MOEBENCH_DESCRIPTION, benchmark_commands()};
  for (Command& command : program.commands) {
    if (command.name == "coll") command = coll_command();
  }
  for (const auto make : {kernel_command, report_command, topo_command, plan_command,
                          import_command, compare_command, ab_command}) {
    if (make != nullptr) program.commands.push_back(make());
  }
  return program;
}

/// Called by the name of one of nccl-tests' programs, `program` becomes that one.
Request read_request(Program& program, std::vector<std::string> words) {
  words.at(0) = std::filesystem::path(words.at(0)).filename();
  if (!is_nccl_tests_name(words[0]))
    return parse_command_line(program, std::span(words).subspan(1));
  const NcclTestsCall call = read_nccl_tests_flags(words, process_variables());
  if (!call.help.empty()) return {.text = call.help};
  program.commands = {stand_in_command(call.sweep)};
  return parse_command_line(program, call.words);
}

bool can_meet_others(const Launcher& launcher) {
  return launcher.wiring != Wiring::none && start_obstacle(launcher).empty();
}

/// Runs what needs no MPI. Started as several tasks, it runs on the first. Called from a task's
/// script it just runs, since the other tasks may never call it and a step can start MPI only once.
ExitStatus run_serial(const Request& request, const std::string& command_line) {
  const auto serve = [&] {
    std::fputs(request.text.c_str(), stdout);
    return request.command != nullptr ? request.command->run(request.arguments, command_line)
                                      : ExitStatus::success;
  };
  const Launcher launcher = current_launcher();
  if (!launcher.direct || launcher.tasks == 1) return serve();
  if (!can_meet_others(launcher)) return launcher.task == 0 ? serve() : ExitStatus::success;
  const MpiSession session(false);
  return session.run([&] {
    const Command command = request.command != nullptr ? *request.command : Command{"--help"};
    require_one_job(command.name, command.options, request.arguments);
    return session.rank() == 0 ? guarded(serve) : ExitStatus::success;
  });
}

/// The other ranks may have a good command line, and would wait in MPI_Init for this one.
ExitStatus refuse_usage(const Program& program, std::span<const std::string> words,
                        const InputError& error) {
  const Launcher launcher = current_launcher();
  const bool serial =
      words.size() > 1 &&
      std::any_of(program.commands.begin(), program.commands.end(),
                  [&](const Command& one) { return one.name == words[1] && !one.parallel; });
  const bool typed_in_shell = isatty(STDIN_FILENO) != 0;
  if (launcher.tasks == 1 || (!launcher.direct && (serial || typed_in_shell)))
    return print_failure(error);
  if (!can_meet_others(launcher)) refuse_alone(error.what());
  const MpiSession session(false);
  return session.run([&]() -> ExitStatus { refuse_job(error.what()); });
}

ExitStatus run(const std::vector<std::string>& words) {
  Program program = describe_program();
  Request request;
  try {
    request = read_request(program, words);
  } catch (const InputError& error) {
    return refuse_usage(program, words, error);
  }
  if (request.command == nullptr || !request.command->parallel)
    return run_serial(request, quoted(words));
  if (const std::string obstacle = start_obstacle(current_launcher()); !obstacle.empty())
    refuse_alone(obstacle);
  return request.command->run(request.arguments, quoted(words));
}

}  // namespace
}  // namespace moebench

int main(int argc, char** argv) {
  return static_cast<int>(moebench::guarded([&] { return moebench::run({argv, argv + argc}); }));
}
