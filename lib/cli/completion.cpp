#include <algorithm>

#include "base/strings.hpp"
#include "cli/usage.hpp"

namespace moebench {
namespace {

// Written for bash 3.2, which macOS has. Of what may follow, `kind` is the flag that
// makes compgen list files or folders, and `words` are fixed choices.
constexpr std::string_view script =
    R"(# bash completion for {program}, printed by '{program} --completion'
_{function}() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} before=${{COMP_WORDS[COMP_CWORD-1]}}
  local command=${{COMP_WORDS[1]}} options='' words='' kind='' match
  # bash makes three words of --name=value.
  if [[ $word == = ]]; then
    word=''
  elif [[ $before == = ]]; then
    before=${{COMP_WORDS[COMP_CWORD-2]}}
  fi
  if [[ $command == -* ]]; then command='{default_command}'; fi
  if ((COMP_CWORD == 1)); then command=''; fi
  case $command in
    '') options='{flags}' words='{commands}' ;;
{cases}  esac
  if [[ $word == -* ]]; then words=$options kind=''; fi
  COMPREPLY=()
  while IFS='' read -r match; do COMPREPLY+=("$match"); done < <(
    compgen -W "$words" -- "$word" || true
    if [[ $kind ]]; then compgen "$kind" -- "${{word//\\/}}" || true; fi
  )
  if [[ $kind ]]; then compopt -o filenames 2>/dev/null || true; fi
}}
complete -F _{function} {program}
)";

/// The shell assignments that offer an option's values, as its value's name describes them.
std::string offer(const Option& option) {
  const auto names = [&](std::string_view part) {
    return option.value_name.find(part) != std::string::npos;
  };
  std::string_view kind = names("DIR") || names("RUN") ? "-d" : "";
  if (names("FILE") || names("PATH") || names("CMD")) kind = "-f";
  std::vector<std::string> words = split(option.value_name, '|');
  std::erase_if(words, [](const std::string& word) {
    return word.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") != std::string::npos;
  });
  return fmt::format("kind='{}' words='{}'", kind, join(words, " "));
}

std::vector<std::string> flags_of(const std::vector<Option>& options) {
  std::vector<std::string> flags;
  for (const Option& option : options) {
    if (!is_positional(option)) flags.push_back(option.name);
  }
  return flags;
}

std::string command_case(const Command& command) {
  std::string values;
  std::string otherwise = "words=$options";
  for (const Option& option : command.options) {
    if (is_positional(option)) {
      otherwise = offer(option);
    } else if (!option.value_name.empty()) {
      values += fmt::format("        {}) {} ;;\n", option.name, offer(option));
    }
  }
  return fmt::format(
      "    {})\n      options='--help {}'\n      case $before in\n{}        *) {} ;;\n"
      "      esac ;;\n",
      command.name, join(flags_of(command.options), " "), values, otherwise);
}

}  // namespace

std::string bash_completion(const Program& program) {
  std::string function = program.name;
  std::replace(function.begin(), function.end(), '-', '_');
  std::vector<Option> flags = program_flags();
  std::vector<std::string> commands;
  std::string cases;
  for (const Command& command : program.commands) {
    commands.push_back(command.name);
    cases += command_case(command);
    if (command.name == program.default_command)
      flags.insert(flags.end(), command.options.begin(), command.options.end());
  }
  return fmt::format(script, fmt::arg("program", program.name), fmt::arg("function", function),
                     fmt::arg("default_command", program.default_command),
                     fmt::arg("flags", join(flags_of(flags), " ")),
                     fmt::arg("commands", join(commands, " ")), fmt::arg("cases", cases));
}

}  // namespace moebench
