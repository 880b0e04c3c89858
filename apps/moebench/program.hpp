#pragma once

#include "cli/command.hpp"

namespace moebench {

/// A process that runs the program inside itself.
struct Embedding {
  /// What was typed before the program's name.
  std::string prefix;
  /// Sees a request before MPI starts. It may throw InputError on any rank.
  std::function<void(Request&)> amend;
};

/// Runs a command line, whose first word is the program. Once in a process.
ExitStatus run_program(const std::vector<std::string>& words, const Embedding& embedding = {});

}  // namespace moebench
