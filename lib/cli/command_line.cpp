#include <CLI/CLI.hpp>

#include <algorithm>

#include "base/printable.hpp"
#include "base/strings.hpp"
#include "base/version.hpp"
#include "cli/command.hpp"
#include "cli/usage.hpp"

namespace moebench {
namespace {

void declare(CLI::App& app, const Command& command) {
  CLI::App* sub = app.add_subcommand(command.name, command.summary);
  sub->footer("Examples:\n  " + join(command.examples, "\n  "));
  CLI::Option* last_positional = nullptr;
  for (const Option& option : command.options) {
    if (option.value_name.empty()) {
      sub->add_flag(option.name)->description(option.help)->disable_flag_override();
      continue;
    }
    CLI::Option* added = sub->add_option(option.name)->description(description(option));
    added->type_name(option.value_name)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    added->required(is_required(option));
    if (is_positional(option)) last_positional = added;
  }
  if (last_positional != nullptr) last_positional->expected(1, -1)->allow_extra_args();
}

std::string overview(const Program& program) {
  std::string text = "Examples:\n";
  for (const Command& command : program.commands)
    text += fmt::format("  {}\n", command.examples.at(0));
  std::vector<std::string> statuses;
  statuses.reserve(exit_meanings.size());
  for (const std::string_view meaning : exit_meanings)
    statuses.push_back(fmt::format("{} {}", statuses.size(), meaning));
  return text + fmt::format("\nExit status: {}.\n'{} COMMAND --help' lists a command's options.",
                            join(statuses, ", "), program.name);
}

bool is_program_flag(const std::string& word) {
  return word == "-h" || std::ranges::count(program_flags(), word, &Option::name) > 0;
}

std::vector<std::string> with_default_command(const Program& program,
                                              std::span<const std::string> typed) {
  std::vector<std::string> words(typed.begin(), typed.end());
  const bool needs_one = words.empty() || (words[0].starts_with('-') && !is_program_flag(words[0]));
  if (needs_one && !program.default_command.empty())
    words.insert(words.begin(), program.default_command);
  return words;
}

// CLI11 would read the folder name "[a,b]" as a list, unless something follows the bracket.
constexpr char end_mark = '\x1f';

/// The words as CLI11 takes them: last first.
std::vector<std::string> marked(const std::vector<std::string>& words) {
  std::vector<std::string> result(words.rbegin(), words.rend());
  for (std::string& word : result) {
    if (word.starts_with('[') && word.ends_with(']')) word += end_mark;
  }
  return result;
}

std::string unmarked(std::string text) {
  std::erase(text, end_mark);
  return text;
}

/// In the shell's notation for any bytes, so that the command stays both text and exact.
std::string with_escapes(std::string_view word) {
  std::string escaped = "$'";
  for (const unsigned char byte : word) {
    const bool plain = byte >= ' ' && byte < 0x7f && byte != '\'' && byte != '\\';
    escaped += plain ? std::string(1, static_cast<char>(byte)) : fmt::format("\\{:03o}", byte);
  }
  return escaped + '\'';
}

}  // namespace

Request parse_command_line(const Program& program, std::span<const std::string> typed) {
  const std::vector<std::string> words = with_default_command(program, typed);
  CLI::App app(program.summary, program.name);
  app.set_version_flag("--version", program.name + " " + program_version());
  for (const Option& flag : program_flags()) {
    if (app.get_option_no_throw(flag.name) == nullptr)
      app.add_flag(flag.name)->description(flag.help);
  }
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
    app.parse(marked(words));
  } catch (const CLI::CallForHelp&) {
    return {.text = app.help()};
  } catch (const CLI::CallForVersion& version) {
    return {.text = std::string(version.what()) + "\n"};
  } catch (const CLI::ParseError& error) {
    throw InputError("{}; see '{} {}--help'", unmarked(error.what()), program.name,
                     chosen != nullptr ? chosen->name + " " : "");
  }
  if (app.count("--manual") > 0) return {.text = manual(program)};
  if (app.count("--completion") > 0) return {.text = bash_completion(program)};
  if (chosen == nullptr) {
    throw InputError("name a command: {}; see '{} --help'", join(names, ", "), program.name);
  }
  Request request{.command = chosen, .arguments = Arguments(chosen->options)};
  for (const Option& option : chosen->options) {
    for (const std::string& value :
         app.get_subcommand(chosen->name)->get_option(option.name)->results()) {
      request.arguments.add(option.name, unmarked(value));
    }
  }
  return request;
}

std::string quoted(std::vector<std::string> words) {
  for (std::string& word : words) {
    if (printable(word) != word) {
      word = with_escapes(word);
      continue;
    }
    if (!word.empty() && word.find_first_of(" \t\n'\"\\$`;&|<>()*?#~") == std::string::npos)
      continue;
    word = "'" + join(split(word, '\''), "'\\''") + "'";
  }
  return join(words, " ");
}

std::vector<Option> program_flags() {
  return {{"--help", "", "Print the commands, or after a command its options"},
          {"--version", "", "Print the version"},
          {"--manual", "", "Print the man page"},
          {"--completion", "", "Print the completion script for bash"}};
}

bool is_positional(const Option& option) { return !option.name.starts_with('-'); }

bool is_required(const Option& option) {
  return is_positional(option) && !option.value_name.starts_with('[');
}

std::string description(const Option& option) {
  return option.fallback.empty() ? option.help : option.help + " [" + option.fallback + "]";
}

}  // namespace moebench
