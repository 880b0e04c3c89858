#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/options.hpp"

namespace moebench {

/// Their product stays a size that can be stored.
inline constexpr std::int64_t most_logged_tokens = 1 << 22, most_logged_hidden = 1 << 18,
                              most_logged_experts = 1 << 20, most_logged_topk = 256;

/// What the user knows about logs that do not say it themselves. Zero and empty are unknown.
struct LogHints {
  int ranks = 0;
  int nodes = 0;
  std::string op;
  /// Of the other options that were given, by name.
  std::map<std::string, std::int64_t> counts;
};

/// For the commands that read logs.
std::vector<Option> log_hint_options();
LogHints read_log_hints(const Arguments& arguments);

struct Imported;
/// Throws InputError for a hint that no imported case has, and that therefore had no effect.
void require_hints_used(const LogHints& hints, const Imported& imported);

}  // namespace moebench
