#include "base/crossover.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/strings.hpp"

namespace moebench {

std::string describe_crossover(std::span<const Winner> winners, const std::string& noun) {
  std::vector<std::string> stretches;
  std::vector<std::string> changes;
  const Winner* last_win = nullptr;
  for (auto first = winners.begin(); first != winners.end();) {
    const auto end = std::find_if(first, winners.end(),
                                  [&](const Winner& one) { return one.name != first->name; });
    const Winner& last = end[-1];
    const bool level = first->name.empty();
    std::string counts = counted(last.count, noun);
    if (end - first > 1) {
      counts = fmt::format("{} to {}", first->count, counts);
      if (end - first == std::ssize(winners))
        counts.insert(0, level ? "any count from " : "every count from ");
    }
    stretches.push_back((level ? "neither is clearly" : first->name + " is") + " faster at " +
                        counts);
    if (!level) {
      if (last_win != nullptr && last_win->name != first->name)
        changes.push_back(
            fmt::format("between {} and {}", last_win->count, counted(first->count, noun)));
      last_win = &last;
    }
    first = end;
  }
  const std::string text = join(stretches, "; ") + ".";
  return changes.empty() ? text : text + " The faster one changes " + join(changes, ", and ") + ".";
}

}  // namespace moebench
