#include "diagnose/load/findings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/strings.hpp"
#include "diagnose/load/pairs.hpp"
#include "text/host_names.hpp"

namespace moebench {
namespace {

/// Of what the other switches carry. Routes collide by chance under load, which costs a sound
/// switch up to a third, while one that has lost half of its uplinks falls to about a half.
constexpr double congested_below = 0.6;
/// Where ranks wait for a core, only a gross difference is the network's.
constexpr double congested_on_shared_cores_below = 0.1;
/// Below this share of the others in the link tests, those already name the switch or its nodes.
constexpr double sound_unloaded_from = 0.7;

/// A switch just below the one at which its pairs' traffic turns.
struct LoadedSwitch {
  std::vector<const LoadedPair*> pairs;
  std::set<std::string> hosts;
  std::set<std::string> partners;

  Distribution of_pairs(double LoadedPair::* figure) const {
    return distribution_of(pairs, figure);
  }
  double carried() const {
    return of_pairs(&LoadedPair::peak).mean() * static_cast<double>(pairs.size());
  }
};

/// By the switch's path.
std::map<std::string, LoadedSwitch> switches_under_load(const std::vector<LoadedPair>& pairs) {
  std::map<std::string, LoadedSwitch> switches;
  for (const LoadedPair& pair : pairs) {
    std::vector<std::string> one = split(pair.one->switches, '.');
    std::vector<std::string> other = split(pair.other->switches, '.');
    const auto [left, right] = std::ranges::mismatch(one, other);
    if (left == one.end() || right == other.end() || left->empty() || right->empty()) continue;
    one.erase(left + 1, one.end());
    other.erase(right + 1, other.end());
    const auto add = [&](const auto& own, const auto& partner, const RankPlace& place) {
      LoadedSwitch& entry = switches[join(own, ".")];
      entry.pairs.push_back(&pair);
      entry.hosts.insert(place.host);
      entry.partners.insert(join(partner, "."));
    };
    add(one, other, *pair.one);
    add(other, one, *pair.other);
  }
  return switches;
}

void find_congestion(const Run& run, const std::vector<LoadedPair>& pairs,
                     std::vector<Finding>& findings) {
  const double share = run.cores_shared() ? congested_on_shared_cores_below : congested_below;
  const std::map<std::string, LoadedSwitch> switches = switches_under_load(pairs);
  for (const auto& [path, own] : switches) {
    // With one partner, either could be the slow one.
    if (own.partners.size() < 2) continue;
    std::vector<double> usual, unloaded, carried;
    for (const auto& [other_path, other] : switches) {
      if (&other == &own) continue;
      usual.push_back(other.of_pairs(&LoadedPair::peak).percentile(75));
      unloaded.push_back(other.of_pairs(&LoadedPair::unloaded).percentile(75));
      carried.push_back(other.carried());
    }
    const double measured = own.of_pairs(&LoadedPair::peak).percentile(90);
    const double expected = Distribution(usual).median();
    // A switch with more of the job's nodes gives each less by design, but carries no less in all.
    const double most_carried = Distribution(carried).percentile(75);
    if (!(measured < share * expected) || !(own.carried() < sound_unloaded_from * most_carried) ||
        !(own.of_pairs(&LoadedPair::unloaded).percentile(75) >=
          sound_unloaded_from * Distribution(unloaded).median()))
      continue;
    findings.push_back(
        {.kind = Finding::Kind::slow_switch,
         .subject = split(path, '.').back(),
         .measured_gbs = measured,
         .expected_gbs = expected,
         .detail = fmt::format("when all nodes send at once, its {} get at most {:.0f}% of what "
                               "those of other switches get; check its uplinks; it has {}",
                               counted(own.pairs.size(), "pair"), 100 * measured / expected,
                               slurm_host_list({own.hosts.begin(), own.hosts.end()}))});
  }
}

Finding corruption_under_load(const Run& run, const Case& one) {
  auto receiver = static_cast<int>(one.number(keys::dst));
  auto sender = static_cast<int>(one.number(keys::src));
  if (one.note.find(fmt::format("rank {}, ", sender)) != std::string::npos)
    std::swap(receiver, sender);
  const std::string &to = run.places.at(receiver).host, &from = run.places.at(sender).host;
  return {.kind = Finding::Kind::wrong_data,
          .subject = fmt::format("rank {}", receiver),
          .peer = fmt::format("rank {}", sender),
          .detail = fmt::format("{} on {} across {}: {}; from {} to {}", one.key.op,
                                one.key.backend, one.key.axis(keys::cut), one.note, from, to),
          .node = to};
}

}  // namespace

std::vector<Finding> load_findings(const Run& run) {
  std::vector<Finding> findings;
  std::set<std::pair<std::int64_t, std::int64_t>> corrupting;
  for (const auto& [cut, cases] : loaded_cases(run)) {
    for (const Case* one : cases) {
      if (one->status == Status::wrong &&
          corrupting.emplace(one->number(keys::src), one->number(keys::dst)).second)
        findings.push_back(corruption_under_load(run, *one));
    }
    find_congestion(run, loaded_pairs(run, cases), findings);
  }
  return findings;
}

}  // namespace moebench
