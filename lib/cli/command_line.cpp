#include "cli/command_line.hpp"

#include <CLI/CLI.hpp>

#include "core/text.hpp"

namespace moebench {
namespace {

void declare(CLI::App& app, const Command& command) {
  CLI::App* sub = app.add_subcommand(command.name, command.summary);
  sub->footer("Examples:\n  " + join(command.examples, "\n  "));
  for (const Option& option : command.options) {
    if (option.value_name.empty()) {
      sub->add_flag(option.name)->description(option.help)->disable_flag_override();
      continue;
    }
    const std::string fallback = option.fallback.empty() ? "" : " [" + option.fallback + "]";
    CLI::Option* added = sub->add_option(option.name)->description(option.help + fallback);
    added->type_name(option.value_name)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    if (!option.name.starts_with('-')) added->required()->expected(1, -1)->allow_extra_args();
  }
}

std::string overview(const Program& program) {
  std::string text = "Examples:\n";
  for (const Command& command : program.commands)
    text += fmt::format("  {}\n", command.examples.at(0));
  return text + fmt::format(
                    "\nExit status: 0 success, 1 a verdict failed, 2 bad usage or input, 3 the run "
                    "could not "
                    "finish.\n'{} COMMAND --help' lists a command's options.",
                    program.name);
}

std::vector<std::string> with_default_command(const Program& program,
                                              std::span<const std::string> typed) {
  std::vector<std::string> words(typed.begin(), typed.end());
  const bool needs_one = words.empty() || (words[0].starts_with('-') && words[0] != "--help" &&
                                           words[0] != "-h" && words[0] != "--version");
  if (needs_one && !program.default_command.empty())
    words.insert(words.begin(), program.default_command);
  return words;
}

}  // namespace

Request parse_command_line(const Program& program, std::span<const std::string> typed) {
  const std::vector<std::string> words = with_default_command(program, typed);
  CLI::App app(program.summary, program.name);
  app.set_version_flag("--version", program.name + " " MOEBENCH_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(28);
  app.footer(overview(program));
  std::vector<std::string> names;
  const Command* chosen = nullptr;
  for (const Command& command : program.commands) {
    declare(app, command);
    names.push_back(command.name);
    if (!words.empty() && words[0] == command.name) chosen = &command;
  }
  if (chosen == nullptr && !words.empty() && !words[0].starts_with('-')) {
    throw InputError("'{}' is not a command; choose from {}", excerpt(words[0]), join(names, ", "));
  }
  try {
    app.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::CallForHelp&) {
    return {.text = app.help()};
  } catch (const CLI::CallForVersion& version) {
    return {.text = std::string(version.what()) + "\n"};
  } catch (const CLI::ParseError& error) {
    throw InputError("{}; see '{} {}--help'", error.what(), program.name,
                     chosen != nullptr ? chosen->name + " " : "");
  }
  if (chosen == nullptr) {
    throw InputError("name a command: {}; see '{} --help'", join(names, ", "), program.name);
  }
  Request request{.command = chosen, .arguments = Arguments(chosen->options)};
  for (const Option& option : chosen->options) {
    for (const std::string& value :
         app.get_subcommand(chosen->name)->get_option(option.name)->results()) {
      request.arguments.add(option.name, value);
    }
  }
  return request;
}

std::string quoted(std::vector<std::string> words) {
  for (std::string& word : words) {
    if (!word.empty() && word.find_first_of(" \t\n'\"\\$`;&|<>()*?#~") == std::string::npos)
      continue;
    word = "'" + join(split(word, '\''), "'\\''") + "'";
  }
  return join(words, " ");
}

}  // namespace moebench
