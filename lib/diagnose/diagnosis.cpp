#include "diagnose/diagnosis.hpp"

#include <algorithm>

#include "base/strings.hpp"
#include "diagnose/load/findings.hpp"
#include "diagnose/node/findings.hpp"
#include "diagnose/node_verdicts.hpp"

namespace moebench {
namespace {

void put_counters_beside_links(const std::vector<Finding>& own, const Fabric& fabric,
                               LinkEvidence& links) {
  constexpr std::size_t most_named = 3;
  const auto counters =
      pointers_to(own, [](const Finding& one) { return one.kind == Finding::Kind::counter_rose; });
  for (LinkFinding& found : links.findings) {
    std::size_t named = 0;
    for (const Finding* counter : counters) {
      if (!explains(*counter, found, fabric)) continue;
      found.finding.detail += fmt::format("; on {}, {}", counter->subject, counter->detail);
      if (++named == most_named) break;
    }
  }
}

}  // namespace

OtherChecks other_checks_of(const Run& run) {
  OtherChecks checks{load_findings(run), checked_nodes(run)};
  std::ranges::move(node_findings(run), std::back_inserter(checks.findings));
  const auto checks_a_node = [](const Case& one) {
    return one.key.benchmark == "node" && one.status != Status::skipped;
  };
  if (std::ranges::any_of(run.cases, checks_a_node))
    checks.planned = mapped(run.places, [](const auto& entry) { return entry.second.host; });
  return checks;
}

Diagnosis diagnose(const Fabric& fabric, OtherChecks checks) {
  std::size_t population = 0;
  for (const auto& [kind, group] : fabric.groups) population += group.links.size();
  Diagnosis diagnosis;
  for (const auto& [kind, group] : fabric.groups)
    diagnosis.verdicts[kind] = judge(group, population, fabric.cut_short);
  LinkTests tests = link_tests(fabric, diagnosis.verdicts);
  // A rank that waits for its core copies slowly, which is no fault of the link.
  for (Finding& one : checks.findings) {
    if (one.kind != Finding::Kind::slow_compute || !one.decisive || !one.peer.starts_with("NUMA"))
      continue;
    if (const std::size_t slow = take_links_of_slow_cpus(tests, fabric, one.node); slow > 0)
      one.detail += fmt::format("; that also explains {} of this host", counted(slow, "slow link"));
  }
  LinkEvidence links = examine_links(fabric, std::move(tests));
  put_counters_beside_links(checks.findings, fabric, links);
  // What is slow for one pair is so under load too.
  std::erase_if(checks.findings, [&](const Finding& loaded) {
    return loaded.kind == Finding::Kind::slow_switch &&
           std::ranges::any_of(links.findings, [&](const LinkFinding& found) {
             return found.finding.kind == loaded.kind && (found.finding.subject == loaded.subject ||
                                                          found.finding.peer == loaded.subject);
           });
  });
  give_verdicts(fabric, links, checks, diagnosis);
  diagnosis.findings = mapped(links.findings, &LinkFinding::finding);
  std::ranges::move(checks.findings, std::back_inserter(diagnosis.findings));
  return diagnosis;
}

Diagnosis diagnose(const Run& run) { return diagnose(fabric_of(run), other_checks_of(run)); }

}  // namespace moebench
