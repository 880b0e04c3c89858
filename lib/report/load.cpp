#include "report/load.hpp"

#include <algorithm>
#include <set>

#include "diagnose/load/pairs.hpp"

namespace moebench {
namespace {

/// Of one cut. Rates are one way, in GB/s.
struct CutFigures {
  std::size_t nodes = 0;
  std::size_t pairs = 0;
  double bisection = no_value;
  double pair_rate = no_value;
  double unloaded_rate = no_value;
  std::vector<double> quiet_us;
  std::vector<double> loaded_us;
};

std::vector<double> pooled_times(const Cases& cases) {
  std::vector<double> all;
  for (const Case* one : cases) {
    const std::vector<double>& times = one->find(keys::time_us).values;
    all.insert(all.end(), times.begin(), times.end());
  }
  return all;
}

/// A sample lasts until its last pair is done.
double bisection_gbs(const Cases& copies) {
  std::vector<double> slowest;
  double bytes = 0;
  for (const Case* one : copies) {
    const std::vector<double>& times = one->find(keys::time_us).values;
    slowest.resize(std::max(slowest.size(), times.size()));
    for (std::size_t i = 0; i < times.size(); ++i) slowest[i] = std::max(slowest[i], times[i]);
    bytes += one->bytes();
  }
  return bytes / Distribution(slowest).median() / 1e3;
}

CutFigures figures_of_cut(const Run& run, const Cases& cases) {
  const std::vector<LoadedPair> pairs = loaded_pairs(run, cases);
  std::set<int> nodes;
  for (const LoadedPair& pair : pairs) nodes.insert({pair.one->node, pair.other->node});
  return {nodes.size(),
          pairs.size(),
          bisection_gbs(with_op(cases, load_ops::bisection)),
          distribution_of(pairs, &LoadedPair::rate).median(),
          distribution_of(pairs, &LoadedPair::unloaded).median(),
          pooled_times(with_op(cases, load_ops::quiet)),
          pooled_times(with_op(cases, load_ops::loaded))};
}

}  // namespace

void report_load(const Run& run, Document& document) {
  const auto cuts = loaded_cases(run);
  if (cuts.empty()) return;
  Table rates({"across", "nodes", "pairs", "bisection GB/s", "a pair's GB/s", "in the link tests"});
  Table latencies({"across", "quiet", "quiet p99", "loaded", "loaded p99", "loaded samples"});
  Table csv = csv_table(
      "cut,backend,nodes,pairs,bisection_GBs,pair_GBs,unloaded_pair_GBs,quiet_median_us,"
      "quiet_p99_us,quiet_samples,loaded_median_us,loaded_p99_us,loaded_samples");
  std::set<int> nodes;
  for (const auto& [rank, place] : run.places) nodes.insert(place.node);
  bool lone_pair = false, some_idle = false, few_samples = false;
  for (const auto& [cut, cases] : cuts) {
    const CutFigures all = figures_of_cut(run, cases);
    const Distribution quiet(all.quiet_us), loaded(all.loaded_us);
    lone_pair = lone_pair || all.pairs == 1;
    some_idle = some_idle || all.nodes < nodes.size();
    few_samples = few_samples || std::min(quiet.size(), loaded.size()) < 100;
    rates.add({cut, all.nodes, all.pairs, rate_cell(all.bisection), rate_cell(all.pair_rate),
               rate_cell(all.unloaded_rate)});
    if (loaded.size() > 0) {
      latencies.add({cut, time_cell(quiet.median()), time_cell(quiet.percentile(99)),
                     time_cell(loaded.median()), time_cell(loaded.percentile(99)), loaded.size()});
    }
    csv.add({cut, cases[0]->key.backend, all.nodes, all.pairs, csv_number(all.bisection),
             csv_number(all.pair_rate), csv_number(all.unloaded_rate), csv_number(quiet.median()),
             csv_number(quiet.percentile(99)), quiet.size(), csv_number(loaded.median()),
             csv_number(loaded.percentile(99)), loaded.size()});
  }
  document.heading(2, "The network under load");
  document.paragraph(fmt::format(
      "Pairs of ranks copied on {} all at once, {}. Rates are for one direction, and the bisection "
      "rate counts until the last pair is done.{}",
      cuts[0].second[0]->key.backend,
      cuts[0].first == "halves" ? "between the halves of the node list, since no switch is known "
                                  "to part the nodes"
                                : "across each level of the switch tree",
      some_idle ? " A node that has no partner on the other side sits out." : ""));
  document.table(rates);
  if (!latencies.empty()) {
    document.paragraph(fmt::format(
        "A small message takes this long one way, on a quiet network and while the other pairs "
        "copy.{}{}",
        lone_pair ? " A pair that has no others waits behind copies of its own." : "",
        few_samples ? " Of fewer than 100 samples, p99 is the slowest." : ""));
    document.table(latencies);
  }
  document.file("health/load.csv", std::move(csv));
}

}  // namespace moebench
