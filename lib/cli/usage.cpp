#include "cli/usage.hpp"

namespace moebench {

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
