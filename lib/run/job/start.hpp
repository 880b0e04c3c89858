#pragma once

#include <span>
#include <string>

#include "cli/command_line.hpp"

// A launcher may start any command line on many tasks, and none of them may be left waiting.
namespace moebench {

/// Runs a parallel command on every task, and anything else once.
ExitStatus run_request(const Request& request, const std::string& command_line);

/// Reports that `words` are no command line of `program`: once, and also to ranks with a good one.
ExitStatus refuse_usage(const Program& program, std::span<const std::string> words,
                        const InputError& error);

}  // namespace moebench
