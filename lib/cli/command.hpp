#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/options.hpp"

namespace moebench {

struct Command {
  std::string name;
  std::string summary;
  std::vector<std::string> examples;
  std::vector<Option> options;
  /// `command_line` is the whole invocation, for the record.
  std::function<ExitStatus(const Arguments& arguments, const std::string& command_line)> run;
  /// Whether it starts MPI. Under a launcher, the others run on rank 0 alone.
  bool parallel = false;
};

struct Program {
  std::string name;
  std::string summary;
  std::vector<Command> commands;
  /// The command that runs when none is named. Without one, naming none is an error.
  std::string default_command;
};

}  // namespace moebench
