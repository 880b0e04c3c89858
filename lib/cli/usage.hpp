#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "cli/command.hpp"

// What the parser, the manual and the completion script all say about a program.
namespace moebench {

/// Indexed by ExitStatus.
constexpr std::array<std::string_view, 4> exit_meanings{
    "success", "a verdict failed", "bad usage or input", "the run could not finish"};

/// The flags that a program takes in place of a command.
std::vector<Option> program_flags();

/// Of several positional options each takes one word, and the last takes the rest.
bool is_positional(const Option& option);
/// A positional option is required unless its value's name is in brackets.
bool is_required(const Option& option);
/// The help, and the fallback if there is one.
std::string description(const Option& option);

/// The program's man page, in roff.
std::string manual(const Program& program);
/// A script for bash to source. It also works without the bash-completion package.
std::string bash_completion(const Program& program);

}  // namespace moebench
