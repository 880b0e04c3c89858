#pragma once

#include <span>
#include <string>

#include "base/options.hpp"
#include "run/launch/launcher.hpp"
#include "run/launch/variants.hpp"

// Ranks that were asked for different things would wait for each other for ever. So whatever a
// rank was asked, its first call after MPI_Init is require_one_job or refuse_job, which pair up.
namespace moebench {

/// Why MPI_Init would die under this launcher, and what to do; empty if it would not.
std::string start_obstacle(const Launcher& launcher);

/// Throws InputError on all ranks unless MPI's world holds all the launcher's tasks, and all have
/// the same build, command and options. Collective.
void require_one_job(const std::string& command, std::span<const Option> options,
                     const Arguments& arguments);

/// For a rank whose command line is wrong. It throws InputError on all ranks. Collective.
[[noreturn]] void refuse_job(const std::string& usage_error);

/// For tasks that cannot reach each other: the launcher's first prints the reason, and all exit
/// with status 2.
[[noreturn]] void refuse_alone(const std::string& reason);

}  // namespace moebench
