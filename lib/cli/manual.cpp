#include <map>

#include "base/version.hpp"
#include "cli/usage.hpp"

namespace moebench {
namespace {

/// Text that roff prints as it is, so that it can be pasted into a shell.
std::string literal(std::string_view text) {
  static const std::map<char, std::string> escapes{{'\\', "\\e"},  {'-', "\\-"},   {'\'', "\\(aq"},
                                                   {'"', "\\(dq"}, {'`', "\\(ga"}, {'^', "\\(ha"},
                                                   {'~', "\\(ti"}, {'\n', " "}};
  std::string result = text.starts_with('.') ? "\\&" : "";
  for (const char c : text) result += escapes.contains(c) ? escapes.at(c) : std::string(1, c);
  return result;
}

std::string bold(std::string_view text) { return "\\fB" + literal(text) + "\\fR"; }
std::string italic(std::string_view text) { return "\\fI" + literal(text) + "\\fR"; }

std::string entries(const std::vector<Option>& options) {
  std::string text;
  for (const Option& option : options) {
    std::string tag = is_positional(option) ? italic(option.name) : bold(option.name);
    if (!is_positional(option) && !option.value_name.empty())
      tag += " " + italic(option.value_name);
    text += fmt::format(".TP\n{}\n{}\n", tag, literal(description(option)));
  }
  return text;
}

std::string synopsis(const Program& program, const Command& command) {
  const std::string name = bold(command.name);
  std::string text = fmt::format("{} {} [{}]", bold(program.name),
                                 command.name == program.default_command ? "[" + name + "]" : name,
                                 italic("OPTIONS"));
  for (const Option& option : command.options) {
    if (!is_positional(option)) continue;
    text += is_required(option) ? " " + italic(option.name) : " [" + italic(option.name) + "]";
  }
  return text + "\n.br\n";
}

std::string section(const Command& command) {
  std::string text = fmt::format(".SS {}\n{}.\n{}.PP\nExamples:\n.RS\n.nf\n", literal(command.name),
                                 literal(command.summary), entries(command.options));
  for (const std::string& example : command.examples) text += literal(example) + "\n";
  return text + ".fi\n.RE\n";
}

}  // namespace

std::string manual(const Program& program) {
  // No date, so that builds can be reproduced; no hyphenation, which would cut names in two.
  std::string text =
      fmt::format(".TH {0} 1 \"\" \"{0} {2}\"\n.nh\n.ad l\n.SH NAME\n{0} \\- {1}\n.SH SYNOPSIS\n",
                  literal(program.name), literal(program.summary), program_version());
  for (const Command& command : program.commands) text += synopsis(program, command);
  text += ".SH OPTIONS\n" + entries(program_flags());
  text += ".SH COMMANDS\nA default is shown in brackets. A list takes commas.\n";
  for (const Command& command : program.commands) text += section(command);
  text += ".SH EXIT STATUS\n";
  for (std::size_t status = 0; status < exit_meanings.size(); ++status)
    text += fmt::format(".TP\n{}\n{}\n", status, exit_meanings[status]);
  return text;
}

}  // namespace moebench
