#include "tools/compare/unmatched.hpp"

#include <algorithm>

namespace moebench {
namespace {

/// Whether --ignore would set one piece of work against another.
bool is_other_work(const PartDifferences& differences) {
  return differences.contains("benchmark") || differences.contains("op") ||
         differences.contains("size_bytes");
}

}  // namespace

std::vector<const CaseComparison*> only_in(const Comparison& comparison, const std::string& side) {
  return pointers_to(comparison.cases,
                     [&](auto& one) { return one.verdict() == "only in " + side; });
}

NearestMiss nearest_miss(const Comparison& comparison) {
  const auto base = only_in(comparison, "base");
  const auto fresh = only_in(comparison, "new");
  // A sample of a large base finds the difference as well as all of it.
  constexpr std::size_t most_pairs = 20'000;
  const std::size_t step = 1 + base.size() * fresh.size() / most_pairs;
  const auto distance = [](const PartDifferences& differences) {
    return std::tuple(differences.empty(), is_other_work(differences), differences.size());
  };
  PartDifferences nearest;
  for (std::size_t i = 0; i < base.size(); i += step) {
    const Texts parts = parts_of(base[i]->key);
    for (const CaseComparison* other : fresh) {
      PartDifferences differences = differing_parts(parts, parts_of(other->key));
      for (const std::string& name : comparison.ignored) differences.erase(name);
      if (distance(differences) < distance(nearest)) nearest = std::move(differences);
    }
  }
  std::vector<std::string> names = comparison.ignored, phrases;
  for (const auto& [name, values] : nearest) {
    names.push_back(name);
    phrases.push_back(fmt::format("{} ({}, {})", name, values[0], values[1]));
  }
  const bool useful = !nearest.empty() && !is_other_work(nearest);
  return {one_line(join(phrases, ", ")), useful ? one_line("--ignore " + join(names, ",")) : ""};
}

std::string why_incomparable(const Comparison& comparison) {
  const NearestMiss miss = nearest_miss(comparison);
  if (miss.differences.empty())
    return "no case has times of right data on both sides; run the side that lacks them again";
  return fmt::format(
      "the runs have no case in common: the nearest two differ in {}; run both sides with the same "
      "options{}",
      miss.differences,
      miss.option.empty() ? "" : ", or compare them as they are with " + miss.option);
}

}  // namespace moebench
