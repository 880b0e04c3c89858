#include "diagnose/node_verdicts.hpp"

#include <algorithm>
#include <cmath>

#include "base/strings.hpp"
#include "diagnose/cover.hpp"
#include "text/host_names.hpp"

namespace moebench {
namespace {

using Verdict = NodeVerdict::Verdict;

// Among equally small drain lists, the one with the most of this wins. A link also counts by how
// much it has lost, up to as much again.
constexpr std::int64_t evidence_of_link = 1000;
constexpr std::int64_t evidence_of_own_finding = 500;
constexpr std::int64_t evidence_of_counter = 5000;
constexpr std::int64_t evidence_of_blame = 10'000'000;

/// All that is known about one host.
struct HostFile {
  std::string name;
  LinksOfNode links;
  /// The findings about it alone, and those of them that call for a drain.
  std::vector<const Finding*> own;
  std::vector<const Finding*> blame;
  /// The other ends of its bad links, where neither end is blamed.
  std::set<std::string> partners;
  std::set<std::string> would_replace;
  const Finding* doubt = nullptr;
  std::int64_t evidence = 0;
};

std::string cited(const Finding& finding) {
  const bool names_a_part = finding.kind >= Finding::Kind::wrong_result && !finding.peer.empty();
  return fmt::format("{}{}: {}", name_in(finding_names, finding.kind),
                     names_a_part ? " of " + finding.peer : "", finding.detail);
}

std::string cited(const std::vector<const Finding*>& findings) {
  const std::string first = cited(*findings.front());
  return findings.size() == 1
             ? first
             : fmt::format("{}; and {}", first, counted(findings.size() - 1, "other finding"));
}

std::string host_list(const std::set<std::string>& hosts) {
  return slurm_host_list({hosts.begin(), hosts.end()});
}

std::string bad_links_of(const HostFile& host) {
  return fmt::format("{} to {}", host.partners.size() > 1 ? "bad links" : "a bad link",
                     host_list(host.partners));
}

class VerdictGiver {
 public:
  VerdictGiver(const Fabric& fabric, const LinkEvidence& links, const OtherChecks& checks)
      : fabric_(fabric), checks_(checks) {
    const auto nodes = static_cast<int>(links.nodes.size());
    for (int node = 0; node < nodes; ++node) numbers_[fabric.host(node)];
    for (const std::string& host : checks.planned) numbers_[host];
    for (const auto& [host, judged] : checks.hosts) numbers_[host];
    for (auto& [name, number] : numbers_) {
      number = static_cast<int>(hosts_.size());
      hosts_.push_back({name});
    }
    for (int node = 0; node < nodes; ++node) add(node, links.nodes[node]);
    for (const auto& [one, other] : links.bad_links)
      edges_.emplace_back(host_of_[one], host_of_[other]);
    for (const LinkFinding& found : links.findings) {
      add(found.finding, found.ends, found.doubtful);
      for (const int end : found.no_better) hosts_[host_at(end)].evidence += evidence_of_link;
    }
    for (const Finding& finding : checks.findings) add(finding, links);
  }

  void run(Diagnosis& diagnosis) {
    const Cover cover = smallest_cover(edges_, mapped(hosts_, &HostFile::evidence));
    diagnosis.fewest_drained = cover.smallest;
    for (const auto& [drained, others] : cover.alternatives) {
      // Draining the neighbours of a node that is known to be bad is no real choice.
      const auto blamed = [&](int host) { return !hosts_[host].blame.empty(); };
      if (blamed(drained) && !std::ranges::all_of(others, blamed)) continue;
      for (const int other : others) {
        diagnosis.alternatives[hosts_[drained].name].push_back(hosts_[other].name);
        hosts_[other].would_replace.insert(hosts_[drained].name);
      }
    }
    for (const auto& [name, number] : numbers_) {
      diagnosis.nodes.push_back(std::ranges::binary_search(cover.vertices, number)
                                    ? drained(hosts_[number], diagnosis)
                                    : spared(hosts_[number]));
    }
  }

 private:
  void add(int node, const LinksOfNode& links) {
    host_of_.push_back(numbers_.at(fabric_.host(node)));
    LinksOfNode& all = hosts_[host_of_.back()].links;
    all.tested = all.tested || links.tested;
    all.judged = all.judged || links.judged;
    all.unconfirmed = all.unconfirmed || links.unconfirmed;
    all.unreached = all.unreached || links.unreached;
    all.behind.insert(links.behind.begin(), links.behind.end());
  }

  int host_at(int end) const { return host_of_[fabric_.node_of[end]]; }

  void add(const Finding& finding, const std::set<int>& link_ends, bool doubtful) {
    if (finding.kind == Finding::Kind::slow_rail) return;
    std::set<int> ends;
    for (const int end : link_ends) ends.insert(host_at(end));
    const double left = finding.measured_gbs / finding.expected_gbs;
    const double loss =
        finding.kind == Finding::Kind::slow_link && left >= 0 ? std::max(0.0, 1 - left) : 1;
    for (const int end : ends) {
      HostFile& host = hosts_[end];
      if (doubtful) {
        if (host.doubt == nullptr) host.doubt = &finding;
      } else if (ends.size() == 1) {
        host.blame.push_back(&finding);
        host.evidence += evidence_of_blame;
      } else {
        host.partners.insert(hosts_[end == *ends.begin() ? *ends.rbegin() : *ends.begin()].name);
        host.evidence += std::llround(evidence_of_link * (1 + loss));
      }
    }
  }

  /// Wrong data under load makes a bad link like any other. False if its ends are unknown.
  bool add_corruption(const Finding& finding) {
    std::set<int> ends;
    for (int end = 0; std::cmp_less(end, fabric_.node_of.size()); ++end) {
      const std::string name = fabric_.end_name(end);
      if (fabric_.node_of[end] >= 0 && (name == finding.subject || name == finding.peer))
        ends.insert(end);
    }
    if (ends.empty()) return false;
    edges_.emplace_back(host_at(*ends.begin()), host_at(*ends.rbegin()));
    add(finding, ends, false);
    return true;
  }

  void add(const Finding& finding, const LinkEvidence& links) {
    if (finding.kind == Finding::Kind::wrong_data && add_corruption(finding)) return;
    const auto number = numbers_.find(finding.node);
    if (number == numbers_.end()) return;
    HostFile& host = hosts_[number->second];
    (finding.decisive ? host.blame : host.own).push_back(&finding);
    if (finding.decisive) edges_.emplace_back(number->second, number->second);
    const bool telling = finding.kind == Finding::Kind::counter_rose &&
                         std::ranges::any_of(links.findings, [&](const LinkFinding& found) {
                           return explains(finding, found, fabric_);
                         });
    host.evidence += telling ? evidence_of_counter : evidence_of_own_finding;
  }

  static NodeVerdict drained(const HostFile& host, const Diagnosis& diagnosis) {
    std::vector<std::string> reasons;
    if (!host.blame.empty()) reasons.push_back(cited(host.blame));
    if (!host.partners.empty()) reasons.push_back(bad_links_of(host));
    if (reasons.empty()) reasons.emplace_back("bad links to nodes that are not drained");
    if (!host.own.empty()) reasons.push_back(cited(host.own));
    if (const auto others = diagnosis.alternatives.find(host.name);
        others != diagnosis.alternatives.end())
      reasons.push_back(
          fmt::format("draining {} would do as well", slurm_host_list(others->second)));
    return {host.name, Verdict::drain, join(reasons, "; ")};
  }

  NodeVerdict spared(const HostFile& host) const {
    std::vector<std::string> reasons;
    if (!host.blame.empty()) reasons.push_back(cited(host.blame) + "; the other ends are drained");
    if (!host.would_replace.empty()) {
      reasons.push_back(fmt::format("{}it could be drained in place of {}",
                                    host.partners.empty() ? "" : bad_links_of(host) + "; ",
                                    host_list(host.would_replace)));
    }
    if (!host.own.empty()) reasons.push_back(cited(host.own));
    if (host.doubt != nullptr) reasons.push_back(cited(*host.doubt));
    if (host.links.unconfirmed)
      reasons.emplace_back("a link of it was slow, and the run ended before its retests");
    if (!reasons.empty()) return {host.name, Verdict::suspect, join(reasons, "; ")};
    return without_fault(host);
  }

  NodeVerdict without_fault(const HostFile& host) const {
    const std::string behind =
        join(std::vector(host.links.behind.begin(), host.links.behind.end()), " and ");
    const bool has_links = !fabric_.groups.empty();
    if (has_links && !host.links.tested) {
      std::string reason = "no test of its links finished";
      if (!host.partners.empty())
        reason = fmt::format("its only tests were {}", bad_links_of(host));
      if (!behind.empty()) reason = "all its tested links pass the slow " + behind;
      return {host.name, Verdict::untested, reason};
    }
    if (host.links.unreached)
      return {host.name, Verdict::untested, "the run ended before all its links were tested"};
    const auto checked = checks_.hosts.find(host.name);
    if (checked == checks_.hosts.end() && !checks_.planned.empty())
      return {host.name, Verdict::untested, "its own checks did not finish"};

    NodeVerdict verdict{host.name, Verdict::good, "no fault found"};
    if (!host.partners.empty())
      verdict.reason = bad_links_of(host) + ", which the drain list removes";
    if (!behind.empty()) verdict.reason += "; it uses the slow " + behind;
    std::vector<std::string> unjudged;
    if (has_links && !host.links.judged) unjudged.emplace_back("links");
    if (checked != checks_.hosts.end() && !checked->second) unjudged.emplace_back("own parts");
    verdict.speed_judged = unjudged.empty();
    // jobscripts/node_acceptance.sbatch looks for these words.
    if (!unjudged.empty())
      verdict.reason += "; speed not judged for its " + join(unjudged, " and ");
    return verdict;
  }

  const Fabric& fabric_;
  const OtherChecks& checks_;
  std::map<std::string, int> numbers_;
  std::vector<HostFile> hosts_;
  /// By node.
  std::vector<int> host_of_;
  std::vector<std::pair<int, int>> edges_;
};

}  // namespace

void give_verdicts(const Fabric& fabric, const LinkEvidence& links, const OtherChecks& checks,
                   Diagnosis& diagnosis) {
  VerdictGiver(fabric, links, checks).run(diagnosis);
  diagnosis.common_fault = !fabric.ended_by_signal && fabric.node_names.size() > 1 &&
                           std::ranges::any_of(links.findings, &LinkFinding::doubtful);
}

bool explains(const Finding& counter, const LinkFinding& found, const Fabric& fabric) {
  const bool of_port = !counter.peer.starts_with("GPU") && !counter.peer.starts_with("NUMA");
  if (of_port != found.network) return false;
  const auto device = [](const std::string& port) { return port.substr(0, port.find(':')); };
  return std::ranges::any_of(found.ends, [&](int end) {
    if (fabric.host(fabric.node_of[end]) != counter.node) return false;
    return !of_port || fabric.nic(end).empty() ||
           std::ranges::count(split(fabric.nic(end), ','), device(counter.peer), device) > 0;
  });
}

}  // namespace moebench
