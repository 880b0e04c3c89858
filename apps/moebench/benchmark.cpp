#include "commands.hpp"
#include "job.hpp"
#include "venue.hpp"

namespace moebench {

std::vector<Option> job_options(const Benchmark& benchmark) {
  std::vector<Option> options = benchmark.options;
  options.insert(options.end(),
                 {{"--out", "DIR", "A new folder for the run [moebench-<job id or time>]"},
                  {"--resume", "", "Measure what the interrupted run in --out still lacks"}});
  for (Option& option : settings_options()) options.push_back(std::move(option));
  for (Option& option : site_options()) options.push_back(std::move(option));
  return options;
}

Command benchmark_command(const Benchmark& benchmark, const Presentation& presentation) {
  const auto run = [=](const Arguments& arguments, const std::string& command_line) {
    return run_job(benchmark, presentation, arguments, command_line);
  };
  return {benchmark.name, benchmark.summary, benchmark.examples, job_options(benchmark), run, true};
}

std::vector<Command> benchmark_commands() {
  std::vector<Command> commands;
  for (const Benchmark& benchmark : all_benchmarks())
    commands.push_back(benchmark_command(benchmark));
  return commands;
}

}  // namespace moebench
