#pragma once

#include "bench/benchmarks.hpp"
#include "cli/command.hpp"
#include "presentation.hpp"

namespace moebench {

/// The benchmark's own options, and then those that every benchmark takes.
std::vector<Option> job_options(const Benchmark& benchmark);

/// The command that runs it.
Command benchmark_command(const Benchmark& benchmark, const Presentation& presentation = {});

/// One run on this rank: start MPI, pin, plan, validate, measure, store and, on rank 0, report.
ExitStatus run_job(const Benchmark& benchmark, const Presentation& presentation,
                   const Arguments& arguments, const std::string& command_line);

}  // namespace moebench
