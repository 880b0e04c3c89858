#pragma once

#include <span>
#include <string>

#include "base/options.hpp"
#include "cli/command.hpp"
#include "record/case.hpp"
#include "run/launch/mpi_session.hpp"
#include "run/watchdog/watchdog.hpp"

// A launcher may start any command line on many tasks, and none of them may be left waiting.
namespace moebench {

/// Runs a parallel command on every task, and anything else once.
ExitStatus run_request(const Request& request, const std::string& command_line);

/// Reports that `words` are no command line of `program`: once, and also to ranks with a good one.
ExitStatus refuse_usage(const Program& program, std::span<const std::string> words,
                        const InputError& error);

/// Starts the watchdog, pins, starts MPI, runs `action`, and gives all ranks rank 0's status. An
/// InputError must be thrown on all ranks; any other failure ends the run through the watchdog,
/// which calls `write_tables` for the run that `action` had it keep. Once in a process.
ExitStatus run_parallel(const std::string& command, std::span<const Option> options,
                        const Arguments& arguments, bool threads, const Texts& gpu_variables,
                        Watchdog::Tables write_tables,
                        const std::function<ExitStatus(const MpiSession&, Watchdog&)>& action);

}  // namespace moebench
