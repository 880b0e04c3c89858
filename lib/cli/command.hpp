#pragma once

#include <functional>
#include <span>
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

/// A command to run, or, for --help and --version, text to print.
struct Request {
  const Command* command = nullptr;
  Arguments arguments{{}};
  std::string text;
};

/// `typed` excludes the program's name. Throws InputError for bad usage.
Request parse_command_line(const Program& program, std::span<const std::string> typed);

/// The words as a shell would need them.
std::string quoted(std::vector<std::string> words);

}  // namespace moebench
