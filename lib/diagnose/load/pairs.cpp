#include "diagnose/load/pairs.hpp"

#include <algorithm>
#include <cmath>

namespace moebench {
namespace {

/// Null if the case's rank is not in the run.
const RankPlace* place_at(const Run& run, const Case& one, const char* end) {
  const auto found = run.places.find(static_cast<int>(one.number(end)));
  return found == run.places.end() ? nullptr : &found->second;
}

/// By node, what its link tests gave that were like `loaded`. It is their upper quartile, so that a
/// slow partner does not count against the node.
std::map<int, double> unloaded_rates(const Run& run, const Case& loaded, bool between_leaves) {
  std::map<int, std::vector<double>> rates;
  for (const Case& one : run.cases) {
    if (one.key.size_bytes != loaded.key.size_bytes || one.key.benchmark != "health" ||
        one.key.op != "copy" || one.key.backend != loaded.key.backend)
      continue;
    const RankPlace *src = place_at(run, one, keys::src), *dst = place_at(run, one, keys::dst);
    if (src == nullptr || dst == nullptr || src->node == dst->node ||
        (between_leaves && src->switches == dst->switches))
      continue;
    for (const int node : {src->node, dst->node}) rates[node].push_back(one.algbw_gbs());
  }
  std::map<int, double> usual;
  for (const auto& [node, all] : rates) usual[node] = Distribution(all).percentile(75);
  return usual;
}

}  // namespace

std::vector<std::pair<std::string, Cases>> loaded_cases(const Run& run) {
  const Cases cases = pointers_to(run.cases, [&](const Case& one) {
    return one.key.benchmark == "health" && one.key.axes.contains(keys::cut) &&
           !one.find(keys::time_us).values.empty() && place_at(run, one, keys::src) != nullptr &&
           place_at(run, one, keys::dst) != nullptr;
  });
  return group_by(cases, [](const Case& one) { return one.key.axis(keys::cut); });
}

std::vector<LoadedPair> loaded_pairs(const Run& run, const Cases& cases) {
  const Cases copies = with_op(cases, load_ops::bisection);
  std::vector<LoadedPair> pairs = mapped(copies, [&](const Case* one) {
    return LoadedPair{place_at(run, *one, keys::src), place_at(run, *one, keys::dst),
                      one->algbw_gbs(), one->bytes() / 1e3 / one->values().min(), no_value};
  });
  if (pairs.empty()) return {};
  const std::map<int, double> unloaded =
      unloaded_rates(run, *copies[0], pairs[0].one->switches != pairs[0].other->switches);
  for (LoadedPair& pair : pairs) {
    if (unloaded.contains(pair.one->node) && unloaded.contains(pair.other->node))
      pair.unloaded = std::fmin(unloaded.at(pair.one->node), unloaded.at(pair.other->node));
  }
  return pairs;
}

}  // namespace moebench
