#pragma once

#include <span>
#include <string>

#include "cli/command.hpp"

namespace moebench {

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
