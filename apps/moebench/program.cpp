#include "program.hpp"

#include <cstdlib>

#include "base/error.hpp"
#include "cli/command.hpp"
#include "commands.hpp"
#include "common/report_command.hpp"
#include "run/job/job.hpp"
#include "run/job/start.hpp"
#include "run/launch/launcher.hpp"
#include "switches.hpp"
#include "tools/nccl_tests/flags.hpp"
#include "tools/nccl_tests/mpiexec.hpp"
#include "tools/nccl_tests/relaunch.hpp"
#include "tools/nccl_tests/stand_in.hpp"

namespace moebench {
namespace {

Program describe_program() {
  Program program{"moebench", MOEBENCH_DESCRIPTION};
  for (const Benchmark& benchmark : all_benchmarks())
    program.commands.push_back(benchmark_command(benchmark));
  program.commands.insert(program.commands.end(),
                          {kernel_command(), report_command(read_switches), topo_command(),
                           plan_command(), import_command(), compare_command(), ab_command()});
  return program;
}

/// Called by the name of one of nccl-tests' programs, `program` becomes that one, and `call` is
/// set.
Request read_request(Program& program, const std::vector<std::string>& words, NcclTestsCall& call) {
  if (!is_nccl_tests_name(words.at(0)))
    return parse_command_line(program, std::span(words).subspan(1));
  call = read_nccl_tests_flags(words, process_variables());
  if (!call.help.empty()) return {.text = call.help};
  program.commands = {stand_in_command(call)};
  return parse_command_line(program, call.words);
}

}  // namespace

ExitStatus run_program(const std::vector<std::string>& words, const Embedding& embedding) {
  if (const std::optional<int> status = relay_command(words)) std::exit(*status);
  NcclTestsCall call;
  Program program = describe_program();
  Request request;
  try {
    request = read_request(program, words, call);
    if (embedding.amend) embedding.amend(request);
  } catch (const InputError& error) {
    return refuse_usage(program, words, error);
  }
  return needs_relaunch(call) ? relaunch(call, request)
                              : run_request(request, embedding.prefix + quoted(words));
}

}  // namespace moebench
