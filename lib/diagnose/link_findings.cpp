#include "diagnose/link_findings.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/strings.hpp"
#include "diagnose/attribution.hpp"
#include "text/host_names.hpp"

namespace moebench {
namespace {

using Grade = LinkVerdict::Grade;
using Scope = Attribution::Scope;
using Kind = Finding::Kind;

/// A finding and what it is about, before those of all back ends and sizes are merged.
struct ScopedFinding : LinkFinding {
  Scope scope;
  int subject;
  int peer;
  /// The ranks of a link, if it is one pair of them.
  const Link* link = nullptr;

  bool is_link() const { return scope == Scope::node_pair || scope == Scope::rank_pair; }
  bool of_nodes() const { return scope == Scope::node || scope == Scope::node_pair; }
};

/// The middle one of the slow links speaks for all. `all` counts the good ones too.
Finding finding_about(std::vector<const JudgedLink*> bad, std::size_t all, const char* noun) {
  const auto finished =
      std::stable_partition(bad.begin(), bad.end(), std::not_fn(&JudgedLink::failed));
  std::ranges::stable_sort(bad.begin(), finished, {}, &JudgedLink::share);
  const auto slow = static_cast<std::size_t>(finished - bad.begin());
  const JudgedLink& typical = *bad[slow / 2];
  Finding finding{.kind = slow < bad.size() ? Kind::failed_link : Kind::slow_link,
                  .measured_gbs = typical.verdict.measured,
                  .expected_gbs = typical.verdict.expected,
                  .detail = typical.reason()};
  if (all > 1) {
    finding.detail =
        fmt::format("{} of its {} {} are bad{}; {}", bad.size(), all, noun,
                    slow < bad.size() ? fmt::format(", of which {} failed", bad.size() - slow) : "",
                    finding.detail);
  }
  return finding;
}

class Diagnoser {
 public:
  explicit Diagnoser(const Fabric& fabric) : fabric_(fabric) {
    for (std::size_t rank = 0; rank < fabric.node_of.size(); ++rank)
      ranks_of_[fabric.node_of[rank]].push_back(static_cast<int>(rank));
    evidence_.nodes.resize(fabric.node_names.size());
  }

  LinkEvidence run(LinkTests tests) {
    for (const LinkTest& links : tests.singular) note_best_shares(links);
    const std::vector<SharedLinks> shared = take_shared_faults(tests.singular, fabric_);
    for (const SharedLinks& one : shared) add(one);
    for (LinkTest& links : tests.singular) {
      note_nodes(links);
      drop_mute_links(links);
      examine(links, false);
    }
    for (LinkTest& links : tests.common) {
      drop_explained(links, shared);
      examine(links, true);
    }
    const Scope pair = fabric_.ends_are_ranks ? Scope::rank_pair : Scope::node_pair;
    for (const Fabric::Corruption& wrong : fabric_.corruptions) {
      const int one = fabric_.node_of[wrong.receiver], other = fabric_.node_of[wrong.sender];
      evidence_.bad_links.emplace_back(one, other);
      add({{{.kind = Kind::wrong_data, .detail = wrong.detail},
            {wrong.receiver, wrong.sender},
            one != other},
           pair,
           wrong.receiver,
           wrong.sender});
    }
    const auto weight = [](const ScopedFinding& scoped) {
      const double share = scoped.finding.measured_gbs / scoped.finding.expected_gbs;
      return std::tuple(scoped.doubtful, scoped.finding.kind, share >= 0 ? share : 1);
    };
    std::ranges::stable_sort(findings_, {}, weight);
    std::vector<ScopedFinding> kept;
    for (ScopedFinding& scoped : findings_) {
      if (is_new(scoped)) kept.push_back(std::move(scoped));
    }
    name_shared_ends(kept);
    std::ranges::move(kept, std::back_inserter(evidence_.findings));
    return std::move(evidence_);
  }

 private:
  /// In a small cluster, all links of one kind may pass the same faulty part.
  void drop_explained(LinkTest& links, const std::vector<SharedLinks>& shared) const {
    std::set<int> blamed;
    for (const ScopedFinding& scoped : findings_) {
      if (!scoped.doubtful && !scoped.is_link())
        blamed.insert(scoped.ends.begin(), scoped.ends.end());
    }
    std::erase_if(links, [&](const JudgedLink& one) {
      const auto carries = [&](const SharedLinks& part) {
        return part.fault.carries(*one.link, fabric_.node_of);
      };
      return blamed.contains(one.link->one) || blamed.contains(one.link->other) ||
             (one.passes_nics() && std::ranges::any_of(shared, carries));
    });
  }

  void note_best_shares(const LinkTest& links) {
    for (const JudgedLink& one : links) {
      if (!one.passes_nics()) continue;
      std::vector<double>& best = best_shares_[{one.kind->backend, one.kind->size_bytes}];
      best.resize(fabric_.node_of.size());
      for (const int end : {one.link->one, one.link->other})
        best[end] = std::fmax(best[end], one.share());
    }
  }

  bool did_no_better(int end, const JudgedLink& one) const {
    // The best of several noisy tests is about this far above the truth.
    constexpr double luck = 1.15;
    return one.passes_nics() &&
           best_shares_.at({one.kind->backend, one.kind->size_bytes})[end] < luck * one.share();
  }

  void note_nodes(const LinkTest& links) {
    for (const JudgedLink& one : links) {
      const bool counts = one.link->measured() && fabric_.speaks_for_nodes(*one.kind);
      const bool unreached = fabric_.ends_are_ranks && one.link->state == Link::State::unreached;
      for (const int end : {one.link->one, one.link->other}) {
        LinksOfNode& node = evidence_.nodes[fabric_.node_of[end]];
        node.tested = node.tested || counts;
        node.judged = node.judged || (counts && one.group->met);
        node.unreached = node.unreached || unreached;
        node.unconfirmed = node.unconfirmed || one.verdict.grade == Grade::unconfirmed;
      }
    }
  }

  void examine(const LinkTest& links, bool common) {
    const auto edges = mapped(links, [](const JudgedLink& one) {
      return Edge{one.link->one, one.link->other, one.verdict.bad()};
    });
    for (const Attribution& attribution : attribute_bad_edges(edges, fabric_.node_of)) {
      const auto bad = mapped(attribution.bad, [&](std::size_t i) { return &links[i]; });
      if (bad.size() > 1 || bad.at(0)->verdict.grade != Grade::low) add(attribution, bad, common);
    }
  }

  std::string name(bool node, int number) const {
    if (number < 0) return "";
    return node ? fabric_.node_names[number] : fabric_.end_name(number);
  }
  std::string host_of(int rank) const { return fabric_.node_names[fabric_.node_of[rank]]; }

  /// The ranks of a finding about nodes, and the nodes of one about ranks.
  std::string location(const ScopedFinding& scoped) const {
    if (!fabric_.ends_are_ranks || !fabric_.end_names.empty()) return "";
    if (scoped.scope == Scope::rank) return "; on " + host_of(scoped.subject);
    if (scoped.scope == Scope::node) {
      const std::vector<int>& ranks = ranks_of_.at(scoped.subject);
      return fmt::format("; it has rank{} {}", ranks.size() > 1 ? "s" : "", format_ranges(ranks));
    }
    if (scoped.scope == Scope::rank_pair) {
      const std::string one = host_of(scoped.subject), other = host_of(scoped.peer);
      return one == other ? "; on " + one : fmt::format("; on {} and {}", one, other);
    }
    if (scoped.link == nullptr) return "";
    return fmt::format("; tested by rank {} and rank {}", scoped.link->one, scoped.link->other);
  }

  void add(ScopedFinding scoped) {
    scoped.finding.subject = name(scoped.of_nodes(), scoped.subject);
    scoped.finding.peer = name(scoped.of_nodes(), scoped.peer);
    scoped.finding.detail += location(scoped);
    const auto host = [&](int end) { return fabric_.host(fabric_.node_of[end]); };
    if (host(*scoped.ends.begin()) == host(*scoped.ends.rbegin()))
      scoped.finding.node = host(*scoped.ends.begin());
    if (scoped.finding.kind == Kind::failed_link && fabric_.ended_by_signal)
      scoped.finding.detail += "; a signal ended the run, so the link may be sound";
    findings_.push_back(std::move(scoped));
  }

  void add(const Attribution& attribution, const std::vector<const JudgedLink*>& bad, bool common) {
    ScopedFinding scoped{{.doubtful = true},
                         attribution.scope,
                         attribution.subject,
                         attribution.peer,
                         bad.size() == 1 ? bad[0]->link : nullptr};
    scoped.finding =
        finding_about(bad, attribution.edges, scoped.is_link() ? "rank pairs" : "links");
    if (scoped.scope == Scope::node) scoped.finding.kind = Kind::slow_node;
    if (scoped.scope == Scope::rank) scoped.finding.kind = Kind::slow_rank;
    for (const JudgedLink* one : bad) {
      const Link& link = *one->link;
      scoped.network = scoped.network || one->passes_nics();
      for (const int end : {link.one, link.other}) {
        if (scoped.is_link() || scoped.subject == (scoped.of_nodes() ? fabric_.node_of[end] : end))
          scoped.ends.insert(end);
        if (!common && scoped.is_link() && did_no_better(end, *one)) scoped.no_better.insert(end);
      }
      if (common || (one->failed() && fabric_.ended_by_signal)) continue;
      scoped.doubtful = false;
      evidence_.bad_links.emplace_back(fabric_.node_of[link.one], fabric_.node_of[link.other]);
    }
    if (common) scoped.finding.detail += "; the other links of this kind are no better";
    add(std::move(scoped));
  }

  void add(const SharedLinks& shared) {
    const SharedFault& fault = shared.fault;
    const auto bad = pointers_to(shared.links, [](auto& one) { return one.verdict.bad(); });
    if (bad.empty()) return;
    const bool rail = fault.kind == Kind::slow_rail;
    LinkFinding found{.finding = finding_about(bad, shared.links.size(),
                                               rail ? "links" : "links to other switches"),
                      .network = true};
    std::set<int> nodes;
    for (const JudgedLink& one : shared.links) {
      const Link& link = *one.link;
      for (const auto& [end, end_rail] :
           {std::pair(link.one, link.one_rail), {link.other, link.other_rail}}) {
        const int node = fabric_.node_of[end];
        if (fault.has_port(node, end_rail)) found.ends.insert(end);
        if (fault.nodes[node]) nodes.insert(node);
      }
    }
    for (const int node : nodes)
      evidence_.nodes[node].behind.insert(rail ? fault.subject : "switch " + fault.subject);
    Finding& finding = found.finding;
    std::tie(finding.kind, finding.subject, finding.peer) =
        std::tie(fault.kind, fault.subject, fault.peer);
    finding.detail += "; it serves " +
                      slurm_host_list(mapped(nodes, [&](int node) { return fabric_.host(node); }));
    if (!rail && !fault.peer.empty())
      finding.detail +=
          fmt::format("; they all pass the uplink of {} too, so it may be either", fault.peer);
    if (rail && !found.ends.empty() && !fabric_.nic(*found.ends.begin()).empty())
      finding.detail += fmt::format("; its NIC is {}", fabric_.nic(*found.ends.begin()));
    evidence_.findings.push_back(std::move(found));
  }

  /// Whether no earlier finding is about the same thing, or about one that explains it.
  bool is_new(const ScopedFinding& scoped) {
    const auto known = [&](Scope scope, int one, int other = -1) {
      return seen_.contains({scope, std::min(one, other), std::max(one, other)});
    };
    const auto node = [&](int end) {
      return scoped.of_nodes() || end < 0 ? end : fabric_.node_of[end];
    };
    int one = scoped.of_nodes() ? -1 : scoped.subject;
    int other = scoped.of_nodes() ? -1 : scoped.peer;
    if (scoped.link != nullptr)
      std::tie(one, other) = std::pair(scoped.link->one, scoped.link->other);
    if (known(Scope::node, node(scoped.subject)) || known(Scope::node, node(scoped.peer)) ||
        known(Scope::node_pair, node(scoped.subject), node(scoped.peer)) ||
        known(Scope::rank, one) || known(Scope::rank, other) ||
        known(Scope::rank_pair, one, other)) {
      return false;
    }
    seen_.emplace(scoped.scope, std::min(scoped.subject, scoped.peer),
                  std::max(scoped.subject, scoped.peer));
    return true;
  }

  static void name_shared_ends(std::vector<ScopedFinding>& all) {
    std::map<std::string, std::map<Kind, std::size_t>> at_end;
    for (const ScopedFinding& scoped : all) {
      if (!scoped.is_link()) continue;
      ++at_end[scoped.finding.subject][scoped.finding.kind];
      ++at_end[scoped.finding.peer][scoped.finding.kind];
    }
    const std::map<Kind, const char*> words{
        {Kind::wrong_data, "corrupting"}, {Kind::failed_link, "failed"}, {Kind::slow_link, "slow"}};
    for (ScopedFinding& scoped : all) {
      Finding& finding = scoped.finding;
      for (const std::string& end : {finding.subject, finding.peer}) {
        std::size_t links = 0;
        for (const auto& entry : at_end[end]) links += entry.second;
        if (!scoped.is_link() || links < 2) continue;
        finding.detail += fmt::format("; {} {} links share {}", links,
                                      at_end[end].size() > 1 ? "bad" : words.at(finding.kind), end);
      }
    }
  }

  const Fabric& fabric_;
  std::map<int, std::vector<int>> ranks_of_;
  std::vector<ScopedFinding> findings_;
  /// By back end and size, and then by end: the most that a link of it reached of its due.
  std::map<std::pair<std::string, std::uint64_t>, std::vector<double>> best_shares_;
  LinkEvidence evidence_;
  std::set<std::tuple<Scope, int, int>> seen_;
};

}  // namespace

LinkEvidence examine_links(const Fabric& fabric, LinkTests tests) {
  return Diagnoser(fabric).run(std::move(tests));
}

}  // namespace moebench
