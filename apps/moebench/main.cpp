#include <cstdio>

#include "cli/command_line.hpp"
#include "commands.hpp"
#include "core/failure.hpp"
#include "launch/mpi_session.hpp"

namespace moebench {
namespace {

/// Under a launcher, runs `action` on rank 0 while the others wait: a rank that exited first would
/// have the launcher kill rank 0 before it had printed.
ExitStatus once(const std::function<ExitStatus()>& action) {
  if (!launched_by_mpi()) return guarded(action);
  const MpiSession session(false);
  return session.run([&] { return session.rank() == 0 ? guarded(action) : ExitStatus::success; });
}

Program describe_program() {
  Program program{"moebench", MOEBENCH_DESCRIPTION, benchmark_commands()};
  for (const auto make : {kernel_command, report_command, topo_command, plan_command,
                          import_command, compare_command, ab_command}) {
    if (make != nullptr) program.commands.push_back(make());
  }
  return program;
}

ExitStatus run(const std::vector<std::string>& words) {
  const Program program = describe_program();
  Request request;
  try {
    request = parse_command_line(program, std::span(words).subspan(1));
  } catch (const InputError& error) {
    return once([&] { return print_failure(error); });
  }
  const auto serve = [&] {
    std::fputs(request.text.c_str(), stdout);
    return request.command != nullptr ? request.command->run(request.arguments, quoted(words))
                                      : ExitStatus::success;
  };
  return request.command != nullptr && request.command->parallel ? serve() : once(serve);
}

}  // namespace
}  // namespace moebench

int main(int argc, char** argv) {
  return static_cast<int>(moebench::guarded([&] { return moebench::run({argv, argv + argc}); }));
}
