#include "diagnose/diagnosis.hpp"

#include <algorithm>
#include <set>

#include "base/strings.hpp"
#include "diagnose/attribution.hpp"

namespace moebench {
namespace {

using Grade = LinkVerdict::Grade;
using Basis = LinkVerdict::Basis;
using Scope = Attribution::Scope;
using Kind = Finding::Kind;

/// A link with all that is known about it.
struct JudgedLink {
  const LinkKind* kind;
  const GroupVerdict* group;
  const Link* link;
  LinkVerdict* verdict;
};

/// A finding and what it is about, before those of all back ends and sizes are merged.
struct ScopedFinding {
  Finding finding;
  Scope scope;
  int subject;
  int peer;
  /// The ranks of a link, if it is one pair of them.
  const Link* link = nullptr;

  bool is_link() const { return scope == Scope::node_pair || scope == Scope::rank_pair; }
  bool of_nodes() const { return scope == Scope::node || scope == Scope::node_pair; }
};

/// Marks pairs of a node that lack peer access, where half of the other links at their ends have
/// it.
void mark_missing_access(const std::vector<JudgedLink>& links) {
  const auto counts = [](const JudgedLink& one) {
    return !one.kind->traits.network && one.link->state == Link::State::measured;
  };
  std::map<int, int> with, all;
  for (const JudgedLink& one : links) {
    if (!counts(one)) continue;
    for (const int end : {one.link->one, one.link->other}) {
      with[end] += one.link->peer_access ? 1 : 0;
      ++all[end];
    }
  }
  for (const JudgedLink& one : links) {
    if (!counts(one) || one.link->peer_access) continue;
    const int have = with[one.link->one] + with[one.link->other];
    if (have > 0 && 2 * have >= all[one.link->one] + all[one.link->other] - 2)
      one.verdict->grade = Grade::no_access;
  }
}

std::string reason(const JudgedLink& one) {
  const LinkVerdict& verdict = *one.verdict;
  const std::string kind = one.kind->describe();
  if (verdict.grade == Grade::failed) return kind + ": a test did not finish";
  if (verdict.grade == Grade::no_access)
    return kind + ": no peer access, though neighbouring pairs have it";
  std::string basis = "the median of " + counted(one.group->compared, "such link");
  if (verdict.basis == Basis::stated) basis = "the rate given to --expect";
  if (verdict.basis == Basis::earlier) basis = "the median in the run given to --expect";
  if (verdict.basis == Basis::alone) {
    basis = fmt::format("the median of ordinary links, in {} alone",
                        counted(one.link->retests.size(), "retest"));
  }
  const double percent = 100 * verdict.measured / verdict.expected;
  return fmt::format("{}: {:.{}f}% of {}", kind, percent, percent < 10 ? 1 : 0, basis);
}

class Diagnoser {
 public:
  explicit Diagnoser(const Fabric& fabric) : fabric_(fabric) {
    for (std::size_t rank = 0; rank < fabric.node_of.size(); ++rank)
      ranks_of_[fabric.node_of[rank]].push_back(static_cast<int>(rank));
  }

  /// The links of one back end and size.
  void examine(const std::vector<JudgedLink>& links) {
    mark_missing_access(links);
    const auto edges = mapped(links, [](const JudgedLink& one) {
      return Edge{one.link->one, one.link->other, one.verdict->bad()};
    });
    for (const Attribution& attribution : attribute_bad_edges(edges, fabric_.node_of)) {
      auto bad = mapped(attribution.bad, [&](std::size_t i) { return &links[i]; });
      if (bad.size() > 1 || bad.at(0)->verdict->grade != Grade::low)
        add(attribution, std::move(bad));
    }
  }

  std::vector<Finding> finish() {
    const Scope pair = fabric_.ends_are_ranks ? Scope::rank_pair : Scope::node_pair;
    for (const Fabric::Corruption& wrong : fabric_.corruptions)
      add({{.kind = Kind::wrong_data, .detail = wrong.detail}, pair, wrong.receiver, wrong.sender});
    const auto weight = [](const ScopedFinding& scoped) {
      const double share = scoped.finding.measured_gbs / scoped.finding.expected_gbs;
      return std::pair(scoped.finding.kind, share >= 0 ? share : 1);
    };
    std::ranges::stable_sort(findings_, {}, weight);
    std::vector<ScopedFinding> kept;
    for (ScopedFinding& scoped : findings_) {
      if (is_new(scoped)) kept.push_back(std::move(scoped));
    }
    return with_shared_ends(std::move(kept));
  }

 private:
  std::string name(bool node, int number) const {
    if (number < 0) return "";
    return node ? fabric_.node_names[number] : end_name(fabric_, number);
  }
  std::string host_of(int rank) const { return fabric_.node_names[fabric_.node_of[rank]]; }

  /// The ranks of a finding about nodes, and the nodes of one about ranks.
  std::string location(const ScopedFinding& scoped) const {
    if (!fabric_.ends_are_ranks) return "";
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
    if (scoped.finding.kind == Kind::failed_link && fabric_.ended_by_signal)
      scoped.finding.detail += "; a signal ended the run, so the link may be sound";
    findings_.push_back(std::move(scoped));
  }

  void add(const Attribution& attribution, std::vector<const JudgedLink*> bad) {
    // The middle one of the slow links speaks for all.
    const auto finished = std::stable_partition(bad.begin(), bad.end(), [](const JudgedLink* one) {
      return one->verdict->grade != Grade::failed;
    });
    std::ranges::stable_sort(bad.begin(), finished, {}, [](const JudgedLink* one) {
      return one->verdict->measured / one->verdict->expected;
    });
    const auto slow = static_cast<std::size_t>(finished - bad.begin());
    const JudgedLink& typical = *bad[slow / 2];
    ScopedFinding scoped{{.kind = slow < bad.size() ? Kind::failed_link : Kind::slow_link,
                          .measured_gbs = typical.verdict->measured,
                          .expected_gbs = typical.verdict->expected,
                          .detail = reason(typical)},
                         attribution.scope,
                         attribution.subject,
                         attribution.peer,
                         bad.size() == 1 ? typical.link : nullptr};
    if (attribution.scope == Scope::node) scoped.finding.kind = Kind::slow_node;
    if (attribution.scope == Scope::rank) scoped.finding.kind = Kind::slow_rank;
    if (attribution.edges > 1) {
      scoped.finding.detail = fmt::format(
          "{} of its {} {} are bad{}; {}", bad.size(), attribution.edges,
          scoped.is_link() ? "rank pairs" : "links",
          slow < bad.size() ? fmt::format(", of which {} failed", bad.size() - slow) : "",
          scoped.finding.detail);
    }
    add(std::move(scoped));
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

  static std::vector<Finding> with_shared_ends(std::vector<ScopedFinding> all) {
    std::map<std::string, std::map<Kind, std::size_t>> at_end;
    for (const ScopedFinding& scoped : all) {
      if (!scoped.is_link()) continue;
      ++at_end[scoped.finding.subject][scoped.finding.kind];
      ++at_end[scoped.finding.peer][scoped.finding.kind];
    }
    const std::map<Kind, const char*> words{
        {Kind::wrong_data, "corrupting"}, {Kind::failed_link, "failed"}, {Kind::slow_link, "slow"}};
    std::vector<Finding> findings;
    for (ScopedFinding& scoped : all) {
      Finding& finding = findings.emplace_back(std::move(scoped.finding));
      for (const std::string& end : {finding.subject, finding.peer}) {
        std::size_t links = 0;
        for (const auto& entry : at_end[end]) links += entry.second;
        if (!scoped.is_link() || links < 2) continue;
        finding.detail += fmt::format("; {} {} links share {}", links,
                                      at_end[end].size() > 1 ? "bad" : words.at(finding.kind), end);
      }
    }
    return findings;
  }

  const Fabric& fabric_;
  std::map<int, std::vector<int>> ranks_of_;
  std::vector<ScopedFinding> findings_;
  std::set<std::tuple<Scope, int, int>> seen_;
};

}  // namespace

std::string end_name(const Fabric& fabric, int end) {
  return fabric.ends_are_ranks ? fmt::format("rank {}", end) : fabric.node_names[end];
}

Diagnosis diagnose(const Fabric& fabric) {
  std::size_t population = 0;
  for (const auto& [kind, group] : fabric.groups) population += group.links.size();
  Diagnosis diagnosis;
  std::map<std::pair<std::string, std::uint64_t>, std::vector<JudgedLink>> tests;
  for (const auto& [kind, group] : fabric.groups) {
    GroupVerdict& verdict = diagnosis.verdicts[kind] = judge(group, population, fabric.cut_short);
    std::vector<JudgedLink>& links = tests[{kind.backend, kind.size_bytes}];
    for (std::size_t i = 0; i < group.links.size(); ++i)
      links.push_back({&kind, &verdict, &group.links[i], &verdict.links[i]});
  }
  Diagnoser diagnoser(fabric);
  for (const auto& [test, links] : tests) diagnoser.examine(links);
  diagnosis.findings = diagnoser.finish();
  return diagnosis;
}

Diagnosis diagnose(const Run& run) { return diagnose(fabric_of(run)); }

}  // namespace moebench
