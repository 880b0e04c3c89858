#include "diagnose/baseline.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <unordered_map>

namespace moebench {
namespace {

using Rates = std::span<const double>;

/// In a small cluster one slow end has so many of the links that it would drag the median down, so
/// the links of ends that are slow even at their best are left out.
std::vector<double> rates_of_able_ends(const LinkGroup& group) {
  constexpr double able_from = 0.85;
  std::unordered_map<int, std::vector<double>> by_end;
  for (const Link& link : group.links) {
    if (!link.measured()) continue;
    by_end[link.one].push_back(link.rate);
    by_end[link.other].push_back(link.rate);
  }
  std::unordered_map<int, double> best;
  for (const auto& [end, rates] : by_end) best[end] = Distribution(rates).percentile(75);
  const double least =
      able_from * distribution_of(best, [](auto end) { return end.second; }).median();
  std::vector<double> rates;
  for (const Link& link : group.links) {
    if (link.measured() && best[link.one] >= least && best[link.other] >= least)
      rates.push_back(link.rate);
  }
  return rates;
}

/// How many of the sorted rates form the lower of the two classes that differ most (Otsu's method).
std::size_t lower_class(Rates sorted) {
  const auto logs = mapped(sorted, [](double rate) { return std::log(std::max(rate, 1e-12)); });
  const double total = std::accumulate(logs.begin(), logs.end(), 0.0);
  std::size_t best = 1;
  double sum = 0, widest = 0;
  for (std::size_t count = 1; count < logs.size(); ++count) {
    sum += logs[count - 1];
    const auto below = static_cast<double>(count), above = static_cast<double>(logs.size() - count);
    const double between = below * above * std::pow((total - sum) / above - sum / below, 2);
    if (between > widest) std::tie(widest, best) = std::pair(between, count);
  }
  return best;
}

/// Whether the faster links are so many, or so far ahead, that the slower cannot be what is normal.
/// `share` is that of the faster among all.
bool sets_the_standard(Rates slower, Rates faster, double share, LinkGroup::Evenness evenness) {
  // Between the edges of the two classes, where noise alone leaves next to no gap.
  const double gap = faster[faster.size() / 10] / slower[slower.size() - 1 - slower.size() / 10];
  if (evenness == LinkGroup::Evenness::rough) return gap > 2.5;
  const double lead = faster[faster.size() / 2] / slower[slower.size() / 2];
  return gap > 1.6 || (share >= 0.25 && gap > 1.1 && lead > 1.25);
}

/// A slow uplink or rail, or a majority of slow nodes, makes most links slow. Then the fast ones
/// tell what is normal.
std::vector<double> fastest_class(std::vector<double> rates, LinkGroup::Evenness evenness) {
  // A few fast links are a quirk, and a few slow ones do not move the median.
  constexpr double fewest_fast = 0.05, most_fast = 0.8;
  std::ranges::sort(rates);
  Rates standard = rates;
  for (Rates rest = rates; rest.size() > 1;) {
    const Rates slower = rest.first(lower_class(rest));
    rest = rest.subspan(slower.size());
    const double share = static_cast<double>(rest.size()) / static_cast<double>(rates.size());
    if (share < fewest_fast) break;
    if (share <= most_fast && sets_the_standard(slower, rest, share, evenness)) standard = rest;
  }
  return {standard.begin(), standard.end()};
}

}  // namespace

Baseline baseline_of(const LinkGroup& group) {
  std::vector<double> rates = rates_of_able_ends(group);
  if (group.evenness != LinkGroup::Evenness::unknown)
    rates = fastest_class(std::move(rates), group.evenness);
  return {Distribution(rates).median(), rates.size(), relative_spread(rates)};
}

}  // namespace moebench
