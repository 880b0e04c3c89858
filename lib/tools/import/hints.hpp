#pragma once

#include <string>
#include <vector>

#include "base/options.hpp"

namespace moebench {

/// What the user knows about logs that do not say it themselves. Zero and empty are unknown.
struct LogHints {
  int ranks = 0;
  int nodes = 0;
  std::string op;
};

/// --ranks, --nodes and --op, for the commands that read logs.
std::vector<Option> log_hint_options();
LogHints read_log_hints(const Arguments& arguments);

struct Imported;
/// Throws InputError for a hint that no imported case has, and that therefore had no effect.
void require_hints_used(const LogHints& hints, const Imported& imported);

}  // namespace moebench
