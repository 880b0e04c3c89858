#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/strings.hpp"
#include "diagnose/fabric.hpp"

namespace moebench {
namespace {

/// The logs of one pair of hosts.
struct PairLogs {
  int one = 0;
  int other = 0;
  bool failed = false;
  /// Each row's test and bus bandwidth.
  std::vector<std::pair<std::size_t, double>> rows;
};

/// What a row measured, whichever hosts it ran on.
std::string test_of(CaseKey key) {
  for (const char* axis : {keys::hosts, keys::log, keys::repeat}) key.axes.erase(axis);
  return key.describe();
}

/// A link's rate is the mean of its rows. A pair that ran other rows than most is scaled by what
/// those rows usually give, so that a shorter sweep does not look like a slower link.
std::vector<Link> links_of(const std::vector<PairLogs>& pairs, std::size_t tests) {
  std::vector<std::vector<double>> rates(tests);
  for (const PairLogs& pair : pairs) {
    for (const auto& [test, rate] : pair.rows) rates[test].push_back(rate);
  }
  const auto usual = mapped(rates, [](const auto& all) { return Distribution(all).median(); });

  std::vector<Link> links;
  std::vector<double> scales;
  for (const PairLogs& pair : pairs) {
    Link link{.one = pair.one, .other = pair.other, .rate = 0, .scale = 0};
    for (const auto& [test, rate] : pair.rows) {
      link.rate += rate / static_cast<double>(pair.rows.size());
      link.scale += usual[test] / static_cast<double>(pair.rows.size());
    }
    if (link.scale > 0) {
      scales.push_back(link.scale);
    } else {
      link = {.one = pair.one, .other = pair.other, .state = Link::State::unreached};
    }
    if (pair.failed) link.state = Link::State::failed;
    links.push_back(link);
  }
  const double common = Distribution(scales).median();
  for (Link& link : links) {
    if (std::isnan(link.rate)) continue;
    link.scale /= common;
    link.rate /= link.scale;
  }
  return links;
}

}  // namespace

Fabric fabric_of_logs(const Run& run) {
  Fabric fabric{.ends_are_ranks = false};
  std::unordered_map<std::string, int> nodes;
  const auto node_named = [&](const std::string& name) {
    const auto [entry, added] = nodes.emplace(name, static_cast<int>(nodes.size()));
    if (added) {
      fabric.node_of.push_back(entry->second);
      fabric.node_names.push_back(name);
    }
    return entry->second;
  };
  std::unordered_map<std::string, std::size_t> pair_numbers;
  std::unordered_map<std::string, std::size_t> tests;
  std::vector<PairLogs> pairs;
  std::string backend;
  for (const Case& one : run.cases) {
    const std::string both = one.key.axis(keys::hosts);
    if (std::ranges::count(both, ',') != 1 || one.status == Status::skipped) continue;
    const auto [entry, added] = pair_numbers.emplace(both, pairs.size());
    if (added) {
      const std::vector<std::string> hosts = split(both, ',');
      pairs.push_back({node_named(hosts[0]), node_named(hosts[1])});
    }
    PairLogs& pair = pairs[entry->second];
    backend = one.key.backend;
    pair.failed = pair.failed || one.status == Status::incomplete;
    if (one.status == Status::wrong)
      fabric.corruptions.push_back({pair.one, pair.other, test_of(one.key) + ": " + one.note});
    const double rate = one.busbw_gbs();
    if (std::isfinite(rate))
      pair.rows.emplace_back(tests.emplace(test_of(one.key), tests.size()).first->second, rate);
  }
  if (pairs.size() < 2) return fabric_of_gpu_matrices(run);
  fabric.groups[{backend, 0, {.network = true}}] = {.links = links_of(pairs, tests.size()),
                                                    .evenness = LinkGroup::Evenness::close};
  return fabric;
}

}  // namespace moebench
