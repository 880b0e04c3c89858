#pragma once

#include "cli/command.hpp"

namespace moebench {

/// Sees a request before it runs and before MPI starts. It may throw InputError on any rank.
using AmendRequest = std::function<void(Request&)>;

/// Runs a command line, whose first word is the program. Once in a process.
ExitStatus run_program(const std::vector<std::string>& words, const AmendRequest& amend = {});

}  // namespace moebench
