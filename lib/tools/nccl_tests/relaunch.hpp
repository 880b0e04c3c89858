#pragma once

#include "cli/command.hpp"
#include "tools/nccl_tests/flags.hpp"

namespace moebench {

/// Whether the call asks for several GPUs in each process, and this is no rank for one of them.
bool needs_relaunch(const NcclTestsCall& call);

/// Runs the call again under mpiexec, with a rank for each GPU, and returns its status.
///
/// MPI_Comm_spawn would be shorter, but srun cannot do it and mpirun wants free slots for it. So
/// the first task runs mpiexec, and each other host's first task runs the daemon that mpiexec would
/// have started by ssh. The ranks are thereby inside the tasks' containers and allocation.
ExitStatus relaunch(const NcclTestsCall& call, const Request& request);

}  // namespace moebench
