#pragma once

#include "base/options.hpp"
#include "record/case.hpp"
#include "run/launch/mpi_session.hpp"
#include "run/watchdog/watchdog.hpp"

namespace moebench {

/// Starts the watchdog and then MPI, runs `action`, and gives all ranks rank 0's status. An
/// InputError must be thrown on all ranks; any other failure ends the run through the watchdog,
/// which calls `write_tables` for the run that `action` had it keep. Once in a process.
ExitStatus run_parallel(const std::string& command, std::span<const Option> options,
                        const Arguments& arguments, bool threads, const Texts& gpu_variables,
                        Watchdog::Tables write_tables,
                        const std::function<ExitStatus(const MpiSession&, Watchdog&)>& action);

}  // namespace moebench
