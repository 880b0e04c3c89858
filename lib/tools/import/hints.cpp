#include "tools/import/hints.hpp"

#include "tools/import/import.hpp"

namespace moebench {

std::vector<Option> log_hint_options() {
  return {{"--ranks", "N", "The rank count of logs that do not tell it"},
          {"--nodes", "N", "The node count of logs that do not tell it"},
          {"--op", "NAME", "The collective of nccl-tests logs that do not tell it"}};
}

LogHints read_log_hints(const Arguments& arguments) {
  const auto count = [&](const char* option) {
    return arguments.given(option)
               ? static_cast<int>(arguments.count(option, 1, most_imported_ranks))
               : 0;
  };
  return {count("--ranks"), count("--nodes"), arguments.text("--op")};
}

}  // namespace moebench
