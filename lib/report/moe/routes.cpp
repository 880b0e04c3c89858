#include <algorithm>

#include "base/crossover.hpp"
#include "report/sections.hpp"

namespace moebench {
namespace {

/// The routes are measured one after the other, and a machine drifts by a few percent meanwhile,
/// which the intervals do not show.
constexpr double least_route_lead = 1.05;

/// False where either has too few samples for an interval.
bool clearly_faster(const Case& one, const Case& other) {
  return one.values().median_interval().high < other.values().median_interval().low &&
         least_route_lead * one.median_us() < other.median_us();
}

/// At each token count that has both routes, ascending.
std::vector<Winner> route_winners(Cases cases) {
  const auto tokens_of = [](const Case& one) { return one.number(keys::tokens); };
  std::ranges::stable_sort(cases, {}, [&](const Case* one) { return tokens_of(*one); });
  std::vector<Winner> winners;
  for (const auto& [tokens, pair] : group_by(cases, tokens_of)) {
    if (pair.size() != 2) continue;
    Winner& winner = winners.emplace_back(Winner{static_cast<std::size_t>(tokens)});
    if (clearly_faster(*pair[0], *pair[1])) winner.name = pair[0]->key.axis(keys::route);
    if (clearly_faster(*pair[1], *pair[0])) winner.name = pair[1]->key.axis(keys::route);
  }
  return winners;
}

}  // namespace

void report_moe_routes(const Cases& cases, std::string (*sweep_of)(const Case&),
                       Document& document) {
  const Cases named =
      filtered(cases, [](const Case* one) { return one->key.axes.contains(keys::route); });
  std::vector<std::string> findings;
  for (const auto& [sweep, own] : group_by(named, sweep_of)) {
    const std::vector<Winner> winners = route_winners(own);
    if (!winners.empty()) findings.push_back(sweep + ": " + describe_crossover(winners, "token"));
  }
  if (findings.empty()) return;
  document.heading(3, "The faster route");
  document.list(findings, findings.size());
  document.paragraph(fmt::format(
      "A route is faster if its median leads by {:.0f}% and the 95% intervals are apart, which "
      "takes 6 samples.",
      100 * (least_route_lead - 1)));
}

}  // namespace moebench
