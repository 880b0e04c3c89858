#include "report/p2p/pairs.hpp"

#include <cmath>

namespace moebench {
namespace {

/// So that the asymmetry can be recomputed from pair_summary.csv, to the last digit.
double as_printed(double value) { return std::round(value * 1e6) / 1e6; }

}  // namespace

Pairs pairs_of(const Cases& cases) {
  Pairs pairs;
  for (const Case* one : cases)
    pairs[{static_cast<int>(one->number(keys::src)), static_cast<int>(one->number(keys::dst))}] =
        one;
  return pairs;
}

std::map<std::uint64_t, Pairs> pairs_by_size(const Cases& copies) {
  std::map<std::uint64_t, Pairs> sizes;
  for (const auto& [bytes, cases] : group_by(copies, &Case::bytes))
    sizes[cases[0]->key.size_bytes] = pairs_of(cases);
  return sizes;
}

std::vector<double> bandwidths_gbs(const Case& one, double edges) {
  return mapped(one.find(keys::time_us).values,
                [&](double us) { return edges * one.bytes() / us / 1e3; });
}

SizeFigures figures_of(const Pairs& pairs) {
  std::vector<double> times, rates, medians, spreads, asymmetries, capacities, efficiencies;
  for (const auto& [ends, one] : pairs) {
    const std::vector<double>& own_times = one->find(keys::time_us).values;
    const std::vector<double> own_rates = bandwidths_gbs(*one);
    times.insert(times.end(), own_times.begin(), own_times.end());
    rates.insert(rates.end(), own_rates.begin(), own_rates.end());
    const Distribution own(own_rates);
    medians.push_back(own.median());
    spreads.push_back(own.cv_percent());
    capacities.push_back(
        value_or(one->facts, keys::network_GBs,
                 value_or(one->facts, keys::gpu_link_GBs, one->fact(keys::memory_copy_GBs))));
    efficiencies.push_back(100 * own.median() / capacities.back());
    const auto reverse = pairs.find({ends.second, ends.first});
    if (reverse == pairs.end()) continue;
    const double out = as_printed(own.median());
    const double back = as_printed(Distribution(bandwidths_gbs(*reverse->second)).median());
    asymmetries.push_back(200 * std::abs(out - back) / (out + back));
  }
  return {times.size(),
          Distribution(times).median(),
          Distribution(rates).median(),
          Distribution(medians).min(),
          Distribution(medians).max(),
          Distribution(spreads).max(),
          Distribution(asymmetries).max(),
          Distribution(capacities).median(),
          Distribution(efficiencies).median()};
}

}  // namespace moebench
