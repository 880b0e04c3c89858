#include "diagnose/diagnosis.hpp"

#include <algorithm>
#include <set>

#include "base/strings.hpp"
#include "diagnose/blame.hpp"

namespace moebench {
namespace {

using Grade = LinkVerdict::Grade;
using Basis = LinkVerdict::Basis;
using Scope = Culprit::Scope;
using Kind = Finding::Kind;

/// A link with all that is known about it.
struct Judged {
  const LinkKind* kind;
  const GroupVerdict* group;
  const Link* link;
  LinkVerdict* verdict;
};

/// A finding and what it is about, before those of all back ends and sizes are merged.
struct Draft {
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
void mark_missing_access(const std::vector<Judged>& links) {
  const auto counts = [](const Judged& one) {
    return !one.kind->traits.network && one.link->state == Link::State::measured;
  };
  std::map<int, int> with, all;
  for (const Judged& one : links) {
    if (!counts(one)) continue;
    for (const int end : {one.link->one, one.link->other}) {
      with[end] += one.link->peer_access ? 1 : 0;
      ++all[end];
    }
  }
  for (const Judged& one : links) {
    if (!counts(one) || one.link->peer_access) continue;
    const int have = with[one.link->one] + with[one.link->other];
    if (have > 0 && 2 * have >= all[one.link->one] + all[one.link->other] - 2)
      one.verdict->grade = Grade::no_access;
  }
}

std::string reason(const Judged& one) {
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
  explicit Diagnoser(const Survey& survey) : survey_(survey) {
    for (std::size_t rank = 0; rank < survey.node_of.size(); ++rank)
      ranks_of_[survey.node_of[rank]].push_back(static_cast<int>(rank));
  }

  /// The links of one back end and size.
  void examine(const std::vector<Judged>& links) {
    mark_missing_access(links);
    std::vector<Edge> edges;
    edges.reserve(links.size());
    for (const Judged& one : links)
      edges.push_back({one.link->one, one.link->other, one.verdict->bad()});
    for (const Culprit& culprit : find_culprits(edges, survey_.node_of)) {
      std::vector<const Judged*> bad;
      bad.reserve(culprit.bad.size());
      for (const std::size_t i : culprit.bad) bad.push_back(&links[i]);
      if (bad.size() > 1 || bad.at(0)->verdict->grade != Grade::low) add(culprit, std::move(bad));
    }
  }

  std::vector<Finding> finish() {
    for (const Survey::Corruption& wrong : survey_.corruptions) add(wrong);
    const auto weight = [](const Draft& draft) {
      const double share = draft.finding.measured_gbs / draft.finding.expected_gbs;
      return std::pair(draft.finding.kind, share >= 0 ? share : 1);
    };
    std::stable_sort(drafts_.begin(), drafts_.end(),
                     [&](const Draft& a, const Draft& b) { return weight(a) < weight(b); });
    std::vector<Draft> kept;
    for (Draft& draft : drafts_) {
      if (is_news(draft)) kept.push_back(std::move(draft));
    }
    return with_shared_ends(std::move(kept));
  }

 private:
  std::string name(bool node, int number) const {
    if (number < 0) return "";
    return node ? survey_.node_names[number] : end_name(survey_, number);
  }
  std::string host_of(int rank) const { return survey_.node_names[survey_.node_of[rank]]; }

  /// The ranks of a finding about nodes, and the nodes of one about ranks.
  std::string whereabouts(const Draft& draft) const {
    if (!survey_.ends_are_ranks) return "";
    if (draft.scope == Scope::rank) return "; on " + host_of(draft.subject);
    if (draft.scope == Scope::node) {
      const std::vector<int>& ranks = ranks_of_.at(draft.subject);
      return fmt::format("; it has rank{} {}", ranks.size() > 1 ? "s" : "", format_ranges(ranks));
    }
    if (draft.scope == Scope::rank_pair) {
      const std::string one = host_of(draft.subject), other = host_of(draft.peer);
      return one == other ? "; on " + one : fmt::format("; on {} and {}", one, other);
    }
    if (draft.link == nullptr) return "";
    return fmt::format("; tested by rank {} and rank {}", draft.link->one, draft.link->other);
  }

  void add(Draft draft) {
    draft.finding.subject = name(draft.of_nodes(), draft.subject);
    draft.finding.peer = name(draft.of_nodes(), draft.peer);
    draft.finding.detail += whereabouts(draft);
    if (draft.finding.kind == Kind::failed_link && survey_.ended_by_signal)
      draft.finding.detail += "; a signal ended the run, so the link may be sound";
    drafts_.push_back(std::move(draft));
  }

  void add(const Survey::Corruption& wrong) {
    add(Draft{{.kind = Kind::wrong_data, .detail = wrong.detail},
              survey_.ends_are_ranks ? Scope::rank_pair : Scope::node_pair,
              wrong.receiver,
              wrong.sender});
  }

  void add(const Culprit& culprit, std::vector<const Judged*> bad) {
    // The middle one of the slow links speaks for all.
    const auto finished = std::stable_partition(bad.begin(), bad.end(), [](const Judged* one) {
      return one->verdict->grade != Grade::failed;
    });
    std::stable_sort(bad.begin(), finished, [](const Judged* a, const Judged* b) {
      return a->verdict->measured / a->verdict->expected <
             b->verdict->measured / b->verdict->expected;
    });
    const auto slow = static_cast<std::size_t>(finished - bad.begin());
    const Judged& typical = *bad[slow / 2];
    Draft draft{{.kind = slow < bad.size() ? Kind::failed_link : Kind::slow_link,
                 .measured_gbs = typical.verdict->measured,
                 .expected_gbs = typical.verdict->expected,
                 .detail = reason(typical)},
                culprit.scope,
                culprit.subject,
                culprit.peer,
                bad.size() == 1 ? typical.link : nullptr};
    if (culprit.scope == Scope::node) draft.finding.kind = Kind::slow_node;
    if (culprit.scope == Scope::rank) draft.finding.kind = Kind::slow_rank;
    if (culprit.edges > 1) {
      draft.finding.detail = fmt::format(
          "{} of its {} {} are bad{}; {}", bad.size(), culprit.edges,
          draft.is_link() ? "rank pairs" : "links",
          slow < bad.size() ? fmt::format(", of which {} failed", bad.size() - slow) : "",
          draft.finding.detail);
    }
    add(std::move(draft));
  }

  /// Whether no earlier draft is about the same thing, or about one that explains it.
  bool is_news(const Draft& draft) {
    const auto known = [&](Scope scope, int one, int other = -1) {
      return seen_.contains({scope, std::min(one, other), std::max(one, other)});
    };
    const auto node = [&](int end) {
      return draft.of_nodes() || end < 0 ? end : survey_.node_of[end];
    };
    int one = draft.of_nodes() ? -1 : draft.subject;
    int other = draft.of_nodes() ? -1 : draft.peer;
    if (draft.link != nullptr) std::tie(one, other) = std::pair(draft.link->one, draft.link->other);
    if (known(Scope::node, node(draft.subject)) || known(Scope::node, node(draft.peer)) ||
        known(Scope::node_pair, node(draft.subject), node(draft.peer)) || known(Scope::rank, one) ||
        known(Scope::rank, other) || known(Scope::rank_pair, one, other)) {
      return false;
    }
    seen_.emplace(draft.scope, std::min(draft.subject, draft.peer),
                  std::max(draft.subject, draft.peer));
    return true;
  }

  static std::vector<Finding> with_shared_ends(std::vector<Draft> drafts) {
    std::map<std::string, std::map<Kind, std::size_t>> at_end;
    for (const Draft& draft : drafts) {
      if (!draft.is_link()) continue;
      ++at_end[draft.finding.subject][draft.finding.kind];
      ++at_end[draft.finding.peer][draft.finding.kind];
    }
    const std::map<Kind, const char*> words{
        {Kind::wrong_data, "corrupting"}, {Kind::failed_link, "failed"}, {Kind::slow_link, "slow"}};
    std::vector<Finding> findings;
    for (Draft& draft : drafts) {
      Finding& finding = findings.emplace_back(std::move(draft.finding));
      for (const std::string& end : {finding.subject, finding.peer}) {
        std::size_t links = 0;
        for (const auto& entry : at_end[end]) links += entry.second;
        if (!draft.is_link() || links < 2) continue;
        finding.detail += fmt::format("; {} {} links share {}", links,
                                      at_end[end].size() > 1 ? "bad" : words.at(finding.kind), end);
      }
    }
    return findings;
  }

  const Survey& survey_;
  std::map<int, std::vector<int>> ranks_of_;
  std::vector<Draft> drafts_;
  std::set<std::tuple<Scope, int, int>> seen_;
};

}  // namespace

std::string end_name(const Survey& survey, int end) {
  return survey.ends_are_ranks ? fmt::format("rank {}", end) : survey.node_names[end];
}

Diagnosis diagnose(const Survey& survey) {
  std::size_t population = 0;
  for (const auto& [kind, group] : survey.groups) population += group.links.size();
  Diagnosis diagnosis;
  std::map<std::pair<std::string, std::uint64_t>, std::vector<Judged>> tests;
  for (const auto& [kind, group] : survey.groups) {
    GroupVerdict& verdict = diagnosis.verdicts[kind] = judge(group, population, survey.cut_short);
    std::vector<Judged>& links = tests[{kind.backend, kind.size_bytes}];
    for (std::size_t i = 0; i < group.links.size(); ++i)
      links.push_back({&kind, &verdict, &group.links[i], &verdict.links[i]});
  }
  Diagnoser diagnoser(survey);
  for (const auto& [test, links] : tests) diagnoser.examine(links);
  diagnosis.findings = diagnoser.finish();
  return diagnosis;
}

}  // namespace moebench
