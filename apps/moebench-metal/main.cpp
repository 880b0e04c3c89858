#include <cstdio>
#include <cstdlib>

#include "base/error.hpp"
#include "cli/command.hpp"
#include "commands.hpp"
#include "common/report_command.hpp"
#include "kernels/cpu/targets.hpp"
#include "series/metal/self_test.hpp"

namespace moebench {
namespace {

Program describe_program(const std::string& path) {
  Command report = report_command();
  report.summary = "Rebuild a run's tables, or merge many nodes' runs into a fleet summary";
  report.examples = {"moebench-metal report runs/* --out fleet"};
  return {.name = "moebench-metal",
          .summary = "Checked time-series primitives on one thread, all threads and the Apple GPU",
          .commands = {run_command(path), report, eval_command(), series_kernel_command()},
          .default_command = "run"};
}

ExitStatus run(const std::vector<std::string>& words) {
  if (words.size() > 1 && words[1] == metal::probe_word) return metal::run_probe(words);
  const Program program = describe_program(words.at(0));
  const Request request = parse_command_line(program, std::span(words).subspan(1));
  std::fputs(request.text.c_str(), stdout);
  if (request.command == nullptr) return ExitStatus::success;
  const char* simd = std::getenv("MOEBENCH_SIMD");
  if (simd != nullptr && *simd != 0) cpu::use_simd_target(simd);
  return request.command->run(request.arguments, quoted(words));
}

}  // namespace
}  // namespace moebench

int main(int argc, char** argv) {
  return static_cast<int>(moebench::guarded([&] { return moebench::run({argv, argv + argc}); }));
}
