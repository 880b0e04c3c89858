#include "tools/import/hints.hpp"

#include <algorithm>

#include "tools/import/import.hpp"
#include "tools/import/logs/operations.hpp"

namespace moebench {

std::vector<Option> log_hint_options() {
  return {{"--ranks", "N", "The rank count of logs that do not tell it"},
          {"--nodes", "N", "The node count of logs that do not tell it"},
          {"--op", "NAME", "The collective of logs that do not tell it"},
          {"--size", "BYTES", "The size of a copy in GPU matrices [the tool's default]"},
          {"--tokens", "N", "Tokens on each rank, in DeepEP logs that do not tell them"},
          {"--hidden", "N", "Elements in a token, likewise"},
          {"--experts", "N", "Experts over all ranks, likewise"},
          {"--topk", "N", "Experts for each token, likewise"}};
}

LogHints read_log_hints(const Arguments& arguments) {
  const auto count = [&](const char* option) {
    return arguments.given(option)
               ? static_cast<int>(arguments.count(option, 1, most_imported_ranks))
               : 0;
  };
  LogHints hints{count("--ranks"), count("--nodes"), arguments.text("--op")};
  for (const auto& [option, most] : {std::pair("--size", most_imported_bytes),
                                     {"--tokens", most_logged_tokens},
                                     {"--hidden", most_logged_hidden},
                                     {"--experts", most_logged_experts},
                                     {"--topk", most_logged_topk}}) {
    if (arguments.given(option))
      hints.counts[option] = static_cast<std::int64_t>(arguments.count(option, 1, most));
  }
  return hints;
}

void require_hints_used(const LogHints& hints, const Imported& imported) {
  std::map<std::string, std::set<std::string>> found;
  for (const LoggedTest& test : imported.tests) {
    for (const Sweep& sweep : test.sweeps) {
      const CaseKey& key = sweep.common.key;
      if (key.ranks > 0) found["--ranks"].insert(std::to_string(key.ranks));
      if (key.nodes > 0) found["--nodes"].insert(std::to_string(key.nodes));
      found["--op"].insert(key.op == "overlap" ? value_or(key.axes, keys::collective, "allreduce")
                                               : key.op);
    }
  }
  const auto require = [&](const std::string& option, const std::string& value) {
    const std::set<std::string>& told = found[option];
    if (told.contains(value)) return;
    throw InputError("{} {} has no effect, since {}; leave it out", option, value,
                     told.empty() ? "no file has a use for it"
                                  : "the logs themselves say " +
                                        excerpt(join(std::vector(told.begin(), told.end()), ", ")));
  };
  for (const auto& [option, count] : hints.counts) {
    if (imported.hints_needed.contains(option)) continue;
    throw InputError("{} has no effect, since no log needs to be told it; leave it out", option);
  }
  if (hints.ranks > 0) require("--ranks", std::to_string(hints.ranks));
  if (hints.nodes > 0) require("--nodes", std::to_string(hints.nodes));
  if (const Operation* op = find_operation(hints.op)) require("--op", op->name);
}

}  // namespace moebench
