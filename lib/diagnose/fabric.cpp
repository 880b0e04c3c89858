#include "diagnose/fabric.hpp"

#include <algorithm>
#include <climits>
#include <cmath>
#include <set>

#include "base/units.hpp"

namespace moebench {
namespace {

/// Smaller copies fit in caches, so that their rate changes from run to run with what else is
/// there.
constexpr std::size_t steady_from_bytes = mib;

/// A node is named after its host, with its number if the host was cut into several.
void name_nodes(const Run& run, Fabric& fabric) {
  std::map<std::pair<int, std::string>, int> numbers;
  std::map<std::string, int> nodes_of_host;
  fabric.node_of.assign(run.places.empty() ? 0 : run.places.rbegin()->first + 1, -1);
  fabric.nics.resize(fabric.node_of.size());
  for (const auto& [rank, place] : run.places) {
    const auto [entry, added] =
        numbers.emplace(std::pair(place.node, place.host), static_cast<int>(numbers.size()));
    fabric.node_of[rank] = entry->second;
    fabric.nics[rank] = place.nic;
    if (!added) continue;
    ++nodes_of_host[place.host];
    fabric.hosts.push_back(place.host);
    fabric.switches.push_back(place.switches);
  }
  fabric.node_names.resize(numbers.size());
  for (const auto& [node, number] : numbers) {
    fabric.node_names[number] = nodes_of_host[node.second] > 1
                                    ? fmt::format("{} node {}", node.second, node.first)
                                    : node.second;
  }
}

int rail_in(const Case& one, const char* fact) {
  const double rail = one.fact(fact);
  return rail >= 0 && rail < INT_MAX ? static_cast<int>(rail) : -1;
}

/// Of each kind's first tests.
void add_nominal_rates(const Run& run, const std::map<LinkKind, Cases>& tests, Fabric& fabric) {
  std::uint64_t largest = 0;
  for (const auto& [kind, cases] : tests) largest = std::max(largest, kind.size_bytes);
  for (const auto& [kind, cases] : tests) {
    // A marked run's times are no speeds.
    if (kind.size_bytes != largest || !run.marks().empty()) continue;
    const auto usual = [&all = cases](const char* fact) {
      return distribution_of(all, [&](const Case* one) { return one->fact(fact); }).median();
    };
    fabric.groups[kind].nominal = {.port_gbs = usual(keys::port_GBs),
                                   .system_gbs = usual(keys::system_GBs),
                                   .guessed = !run.environment.contains(keys::system),
                                   .network = kind.traits.network && !kind.traits.nvlink,
                                   .sockets = usual(keys::sockets) > 0,
                                   .virtual_port = usual(keys::virtual_port) > 0,
                                   .kilobytes = static_cast<double>(largest) / 1e3};
  }
}

Link link_of(const Run& run, const Case& one) {
  const Distribution times = one.values();
  const double kilobytes = one.bytes() / 1e3;
  Link link{.one = static_cast<int>(one.number(keys::src)),
            .other = static_cast<int>(one.number(keys::dst)),
            .peer_access = !one.facts.contains(keys::no_peer_access),
            .rate = kilobytes / times.median(),
            .peak = kilobytes / times.min(),
            .one_rail = rail_in(one, keys::src_rail),
            .other_rail = rail_in(one, keys::dst_rail)};
  if (std::isfinite(link.rate)) return link;
  link.state = one.order == run.first_unfinished ? Link::State::failed : Link::State::unreached;
  return link;
}

}  // namespace

LinkTraits LinkTraits::from(const Facts& facts) {
  return {facts.contains(keys::network), facts.contains(keys::same_cpus),
          facts.contains(keys::other_numa), std::max(0.0, value_or(facts, keys::gpu_link_GBs)),
          facts.contains(keys::nvlink)};
}

void LinkTraits::store(Facts& facts) const {
  if (network) facts[keys::network] = 1;
  if (nvlink) facts[keys::nvlink] = 1;
  if (same_cpus) facts[keys::same_cpus] = 1;
  if (other_numa) facts[keys::other_numa] = 1;
  if (gpu_link_gbs > 0) facts[keys::gpu_link_GBs] = gpu_link_gbs;
}

std::string LinkKind::describe() const {
  std::string text =
      fmt::format("{} on {} {}", size_bytes > 0 ? format_bytes(size_bytes) : "all sizes", backend,
                  traits.network ? "between nodes" : "within a node");
  if (traits.nvlink) text += " over NVLink";
  if (traits.one_host) text += " of one host";
  if (traits.same_cpus) text += traits.network ? ", same CPU numbers" : ", same CPUs";
  if (traits.other_numa) text += ", across NUMA nodes";
  if (traits.gpu_link_gbs > 0) text += fmt::format(", {:.0f} GB/s links", traits.gpu_link_gbs);
  return text;
}

std::string Fabric::end_name(int end) const {
  if (!end_names.empty()) return end_names[end];
  return ends_are_ranks ? fmt::format("rank {}", end) : node_names[end];
}

void LinkCollector::add(const LinkKind& kind, Link test, bool retest) {
  auto& tests =
      retest ? retests_[{kind.backend, kind.size_bytes, test.one, test.other}] : firsts_[kind];
  tests.push_back(std::move(test));
}

void LinkCollector::finish(Fabric& fabric) {
  for (auto& [kind, links] : firsts_) {
    // The running job and a later report meet the tests in different orders, and must agree.
    std::ranges::sort(links, {}, [](const Link& link) { return std::pair(link.one, link.other); });
    for (Link& link : links) {
      const auto again = retests_.find({kind.backend, kind.size_bytes, link.one, link.other});
      if (again == retests_.end()) continue;
      for (const Link& test : again->second) {
        link.peak = std::fmax(link.peak, test.peak);
        if (test.state == Link::State::measured) link.retests.push_back(test.rate);
        if (test.state == Link::State::failed) link.state = test.state;
      }
    }
    LinkGroup& group = fabric.groups[kind];
    group.links = std::move(links);
    if (!kind.traits.network) continue;
    group.evenness = kind.size_bytes < steady_from_bytes ? LinkGroup::Evenness::rough
                                                         : LinkGroup::Evenness::close;
  }
}

Fabric fabric_of(const Run& run) {
  Fabric fabric;
  name_nodes(run, fabric);
  fabric.ended_by_signal = run.setting(keys::ended_by) == "signal";
  const auto placed = [&](int rank) {
    return rank >= 0 && std::cmp_less(rank, fabric.node_of.size()) && fabric.node_of[rank] >= 0;
  };
  LinkCollector collector;
  std::map<LinkKind, std::vector<double>> spreads;
  std::map<LinkKind, Cases> first_tests;
  const bool several_hosts = std::set(fabric.hosts.begin(), fabric.hosts.end()).size() > 1;
  for (const Case& one : run.cases) {
    fabric.cut_short = fabric.cut_short || one.status == Status::incomplete;
    if (one.key.benchmark != "health" || one.key.op != "copy" || one.status == Status::skipped)
      continue;
    const Link link = link_of(run, one);
    if (!placed(link.one) || !placed(link.other)) continue;
    LinkKind kind{one.key.backend, one.key.size_bytes, LinkTraits::from(one.facts)};
    // An unfinished case has no facts.
    kind.traits.network = fabric.node_of[link.one] != fabric.node_of[link.other];
    kind.traits.one_host =
        several_hosts && kind.traits.network &&
        fabric.host(fabric.node_of[link.one]) == fabric.host(fabric.node_of[link.other]);
    const bool retest = one.key.axes.contains(keys::retest);
    collector.add(kind, link, retest);
    if (one.status == Status::wrong) {
      const bool back = one.note.find(fmt::format("rank {}, ", link.one)) != std::string::npos;
      fabric.corruptions.push_back({back ? link.one : link.other, back ? link.other : link.one,
                                    fmt::format("{}: {}", kind.describe(), one.note)});
    }
    if (retest || link.state != Link::State::measured) continue;
    first_tests[kind].push_back(&one);
    LinkGroup& group = fabric.groups[kind];
    group.on_gpu = one.traits.gpu_memory;
    group.stated_gbs = std::fmax(group.stated_gbs, one.fact(keys::expected_GBs));
    group.line_rate = group.line_rate || one.facts.contains(keys::line_rate);
    group.earlier_gbs = std::fmax(group.earlier_gbs, one.fact(keys::earlier_run_GBs));
    if (one.facts.contains(keys::earlier_run_GBs))
      spreads[kind].push_back(relative_spread(one.find(keys::time_us).values));
  }
  const bool crowded = run.cores_shared();
  for (const auto& [kind, all] : spreads) {
    fabric.groups[kind].sample_spread = Distribution(all).median();
    fabric.groups[kind].drifts = crowded || kind.size_bytes < steady_from_bytes;
  }
  collector.finish(fabric);
  if (fabric.groups.empty()) return fabric_of_logs(run);
  add_nominal_rates(run, first_tests, fabric);
  for (auto& [kind, group] : fabric.groups) {
    // Where the cores set the pace, sound links differ as their ranks' places do.
    if (crowded || group.nominal.virtual_port || group.nominal.sockets || !several_hosts)
      group.evenness = std::min(group.evenness, LinkGroup::Evenness::rough);
  }
  return fabric;
}

double relative_spread(std::vector<double> values) {
  const double median = Distribution(values).median();
  if (!(median > 0)) return 0;
  for (double& value : values) value = std::abs(std::log(value / median));
  // The median deviation of a normal distribution is 0.6745 standard deviations.
  return Distribution(values).median() / 0.6745;
}

}  // namespace moebench
