#include "diagnose/survey.hpp"

#include <algorithm>
#include <cmath>

#include "base/units.hpp"

namespace moebench {
namespace {

/// A node is named after its host, with its number if the host was cut into several.
void name_nodes(const Run& run, Survey& survey) {
  std::map<std::pair<int, std::string>, int> numbers;
  std::map<std::string, int> nodes_of_host;
  survey.node_of.assign(run.places.empty() ? 0 : run.places.rbegin()->first + 1, -1);
  for (const auto& [rank, place] : run.places) {
    const auto [entry, added] =
        numbers.emplace(std::pair(place.node, place.host), static_cast<int>(numbers.size()));
    survey.node_of[rank] = entry->second;
    if (added) ++nodes_of_host[place.host];
  }
  survey.node_names.resize(numbers.size());
  for (const auto& [node, number] : numbers) {
    survey.node_names[number] = nodes_of_host[node.second] > 1
                                    ? fmt::format("{} node {}", node.second, node.first)
                                    : node.second;
  }
}

Link link_of(const Run& run, const Case& one) {
  const Distribution times = one.values();
  const auto kilobytes = static_cast<double>(one.key.size_bytes) / 1e3;
  Link link{.one = static_cast<int>(one.number("src")),
            .other = static_cast<int>(one.number("dst")),
            .peer_access = !one.facts.contains(no_access_fact),
            .rate = kilobytes / times.median(),
            .peak = kilobytes / times.min()};
  if (std::isfinite(link.rate)) return link;
  link.state = one.order == run.first_unfinished ? Link::State::failed : Link::State::unreached;
  return link;
}

}  // namespace

LinkTraits LinkTraits::from(const Facts& facts) {
  const auto rate = facts.find("gpu_link_GBs");
  return {facts.contains("network"), facts.contains("same_cpus"), facts.contains("other_numa"),
          rate != facts.end() && rate->second > 0 ? rate->second : 0};
}

void LinkTraits::store(Facts& facts) const {
  if (network) facts["network"] = 1;
  if (same_cpus) facts["same_cpus"] = 1;
  if (other_numa) facts["other_numa"] = 1;
  if (gpu_link_gbs > 0) facts["gpu_link_GBs"] = gpu_link_gbs;
}

std::string LinkKind::describe() const {
  std::string text =
      fmt::format("{} on {} {}", size_bytes > 0 ? format_bytes(size_bytes) : "all sizes", backend,
                  traits.network ? "between nodes" : "within a node");
  if (traits.same_cpus) text += traits.network ? ", same CPU numbers" : ", same CPUs";
  if (traits.other_numa) text += ", across NUMA nodes";
  if (traits.gpu_link_gbs > 0) text += fmt::format(", {:.0f} GB/s links", traits.gpu_link_gbs);
  return text;
}

std::vector<double> LinkGroup::rates() const {
  std::vector<double> all;
  all.reserve(links.size());
  for (const Link& link : links) all.push_back(link.rate);
  return all;
}

void LinkCollector::add(const LinkKind& kind, Link test, bool retest) {
  auto& tests =
      retest ? retests_[{kind.backend, kind.size_bytes, test.one, test.other}] : firsts_[kind];
  tests.push_back(std::move(test));
}

void LinkCollector::finish(Survey& survey) {
  for (auto& [kind, links] : firsts_) {
    // The running job and a later report meet the tests in different orders, and must agree.
    std::sort(links.begin(), links.end(), [](const Link& a, const Link& b) {
      return std::pair(a.one, a.other) < std::pair(b.one, b.other);
    });
    for (Link& link : links) {
      const auto again = retests_.find({kind.backend, kind.size_bytes, link.one, link.other});
      if (again == retests_.end()) continue;
      for (const Link& test : again->second) {
        link.peak = std::fmax(link.peak, test.peak);
        if (test.state == Link::State::measured) link.retests.push_back(test.rate);
        if (test.state == Link::State::failed) link.state = test.state;
      }
    }
    survey.groups[kind].links = std::move(links);
  }
}

Survey survey_of(const Run& run) {
  Survey survey;
  name_nodes(run, survey);
  const auto ending = run.environment.find("ended_by");
  survey.ended_by_signal = ending != run.environment.end() && ending->second == "signal";
  const auto placed = [&](int rank) {
    return rank >= 0 && std::cmp_less(rank, survey.node_of.size()) && survey.node_of[rank] >= 0;
  };
  LinkCollector collector;
  std::map<LinkKind, std::vector<double>> spreads;
  for (const Case& one : run.cases) {
    survey.cut_short = survey.cut_short || one.status == Status::incomplete;
    if (one.key.benchmark != "health" || one.status == Status::skipped) continue;
    const Link link = link_of(run, one);
    if (!placed(link.one) || !placed(link.other)) continue;
    LinkKind kind{one.key.backend, one.key.size_bytes, LinkTraits::from(one.facts)};
    // An unfinished case has no facts.
    kind.traits.network = survey.node_of[link.one] != survey.node_of[link.other];
    const bool retest = one.key.axes.contains(retest_axis);
    collector.add(kind, link, retest);
    if (one.status == Status::wrong) {
      const bool back = one.note.find(fmt::format("rank {}, ", link.one)) != std::string::npos;
      survey.corruptions.push_back({back ? link.one : link.other, back ? link.other : link.one,
                                    fmt::format("{}: {}", kind.describe(), one.note)});
    }
    if (retest || link.state != Link::State::measured) continue;
    LinkGroup& group = survey.groups[kind];
    group.stated_gbs = std::fmax(group.stated_gbs, one.fact(stated_fact));
    group.earlier_gbs = std::fmax(group.earlier_gbs, one.fact(earlier_fact));
    if (one.facts.contains(earlier_fact))
      spreads[kind].push_back(relative_spread(one.find(time_series).values));
  }
  const bool crowded = std::any_of(run.places.begin(), run.places.end(),
                                   [](const auto& entry) { return entry.second.cores_shared; });
  for (const auto& [kind, all] : spreads) {
    survey.groups[kind].sample_spread = Distribution(all).median();
    survey.groups[kind].drifts = crowded || kind.size_bytes < mib;
  }
  collector.finish(survey);
  if (survey.groups.empty()) return survey_of_logs(run);
  return survey;
}

double relative_spread(std::vector<double> values) {
  const double median = Distribution(values).median();
  if (!(median > 0)) return 0;
  for (double& value : values) value = std::abs(std::log(value / median));
  // The median deviation of a normal distribution is 0.6745 standard deviations.
  return Distribution(values).median() / 0.6745;
}

}  // namespace moebench
