#include "diagnose/judged_links.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/strings.hpp"

namespace moebench {
namespace {

using Grade = LinkVerdict::Grade;
using Basis = LinkVerdict::Basis;

/// Marks pairs of a node that lack peer access, where half of the other links at their ends have
/// it.
void mark_missing_access(LinkTest& links) {
  const auto counts = [](const JudgedLink& one) {
    return !one.kind->traits.network && one.link->measured();
  };
  std::map<int, int> with, all;
  for (const JudgedLink& one : links) {
    if (!counts(one)) continue;
    for (const int end : {one.link->one, one.link->other}) {
      with[end] += one.link->peer_access ? 1 : 0;
      ++all[end];
    }
  }
  for (JudgedLink& one : links) {
    if (!counts(one) || one.link->peer_access) continue;
    const int have = with[one.link->one] + with[one.link->other];
    if (have > 0 && 2 * have >= all[one.link->one] + all[one.link->other] - 2)
      one.verdict.grade = Grade::no_access;
  }
}

/// Whether a missed standard says nothing about which node is at fault.
bool is_missed_alike(const LinkGroup& group, const GroupVerdict& verdict, const Fabric& fabric) {
  // So far ahead of the rest, a link that passes is no luck.
  constexpr double clear_lead = 1.5;
  const double clear =
      std::max(verdict.standard.value_or(Standard()).slow_below_gbs, clear_lead * verdict.median);
  std::set<int> nodes;
  for (const Link& link : group.links) {
    if (link.rate >= clear) return false;
    nodes.insert({fabric.node_of[link.one], fabric.node_of[link.other]});
  }
  return 2 * nodes.size() > fabric.node_names.size();
}

/// Beside a fault that all links have, one that is far milder singles nothing out.
bool is_dwarfed(const LinkVerdict& relative, const GroupVerdict& group) {
  return group.standard && (relative.grade == Grade::low || relative.grade == Grade::slow) &&
         relative.measured / relative.expected > std::sqrt(group.median / group.standard->gbs);
}

/// Holds a link through NICs against those of all kinds. A kind may be slow throughout, as the
/// links across rails are if one of two rails is, and then its links pass for fine.
class AcrossKinds {
 public:
  explicit AcrossKinds(const LinkTest& links) {
    std::vector<double> bad_shares;
    for (const JudgedLink& one : links) {
      if (!one.passes_nics()) continue;
      if (one.verdict.bad()) bad_shares.push_back(one.failed() ? 0 : one.share());
      best_median_ = std::fmax(best_median_, one.group->median);
    }
    bad_share_ = Distribution(bad_shares).percentile(90);
  }

  bool has_bad_links() const { return !std::isnan(bad_share_); }
  /// Nearer to the best kind than to the bad links.
  bool is_sound(const JudgedLink& one) const {
    return one.verdict.grade == Grade::fine &&
           share(one) >= std::clamp(std::sqrt(bad_share_), 0.2, 0.92);
  }
  /// About as slow as the bad links.
  bool is_low(const JudgedLink& one) const { return share(one) < std::min(3 * bad_share_, 0.5); }

 private:
  double share(const JudgedLink& one) const {
    return one.share() * one.group->median / best_median_;
  }

  double best_median_ = 0;
  double bad_share_ = no_value;
};

std::vector<PathTest> path_tests(const LinkTest& links) {
  const AcrossKinds all(links);
  std::vector<PathTest> tests;
  for (const JudgedLink& one : links) {
    if (!all.has_bad_links() || !one.passes_nics()) continue;
    const PathTest test{one.link, one.verdict.bad(), all.is_sound(one), all.is_low(one)};
    if (test.bad || test.sound || test.low) tests.push_back(test);
  }
  return tests;
}

/// Whether the second adds nothing to the first.
bool is_same_fault(const SharedFault& one, const SharedFault& other) {
  if (one.subject != other.subject) return one.rail < 0 && one.peer == other.subject;
  return one.rail < 0 || one.peer.empty() || one.peer == other.peer;
}

/// A link through a slow part is that part's, unless it is far worse than the others through it.
/// Only retests can show that, since links that share an uplink slow each other.
void take_explained(LinkTest& links, std::vector<SharedLinks>& shared, const Fabric& fabric) {
  constexpr double far_worse = 0.5;
  // As a share of what is due, and as a rate, since a slow part caps all kinds of link alike.
  std::vector<double> least(links.size(), no_value), least_gbs = least;
  for (SharedLinks& one : shared) {
    std::vector<std::size_t> carried;
    std::vector<double> alone, alone_gbs;
    for (std::size_t i = 0; i < links.size(); ++i) {
      if (!links[i].passes_nics() || !one.fault.carries(*links[i].link, fabric.node_of)) continue;
      carried.push_back(i);
      if (links[i].verdict.basis != Basis::alone) continue;
      alone.push_back(links[i].share());
      alone_gbs.push_back(links[i].verdict.measured);
    }
    const auto failed = std::ranges::count_if(carried, [&](auto i) { return links[i].failed(); });
    const double usual = 2 * failed > std::ssize(carried) ? 0
                         : alone.empty()                  ? 1
                                                          : Distribution(alone).median();
    const double usual_gbs = Distribution(alone_gbs).median();
    for (const std::size_t i : carried) {
      least[i] = std::fmin(least[i], far_worse) * usual;
      least_gbs[i] = std::fmin(least_gbs[i], far_worse * usual_gbs);
    }
    if (one.links.empty() &&
        std::ranges::any_of(carried, [&](auto i) { return links[i].verdict.bad(); }))
      one.links = mapped(carried, [&](std::size_t i) { return links[i]; });
  }
  LinkTest kept;
  for (std::size_t i = 0; i < links.size(); ++i) {
    const JudgedLink& one = links[i];
    const bool worse = one.failed() ? least[i] > 0
                                    : one.verdict.basis == Basis::alone && one.share() < least[i] &&
                                          one.verdict.measured < least_gbs[i];
    if (std::isnan(least[i]) || worse) kept.push_back(one);
  }
  links = std::move(kept);
}

}  // namespace

std::string JudgedLink::reason() const {
  const std::string what = kind->describe();
  if (failed()) return what + ": a test did not finish";
  if (verdict.grade == Grade::no_access)
    return what + ": no peer access, though neighbouring pairs have it";
  std::string basis = "the median of " + counted(group->compared, "such link");
  if (verdict.basis == Basis::standard && group->standard) basis = group->standard->describe();
  if (verdict.basis == Basis::alone) {
    basis = fmt::format("the median of ordinary links, in {} alone",
                        counted(link->retests.size(), "retest"));
  }
  const double percent = 100 * share();
  return fmt::format("{}: {:.{}f}% of {}", what, percent, percent < 10 ? 1 : 0, basis);
}

LinkTests link_tests(const Fabric& fabric, const std::map<LinkKind, GroupVerdict>& verdicts) {
  const bool network_worked = std::ranges::any_of(verdicts, [](const auto& entry) {
    return entry.first.traits.network && entry.second.compared > 0;
  });
  // The largest size first, as it has the most links.
  std::map<std::pair<std::uint64_t, std::string>, LinkTest, std::greater<>> singular, common;
  for (const auto& [kind, group] : fabric.groups) {
    const GroupVerdict& verdict = verdicts.at(kind);
    const bool dead = kind.traits.network && !network_worked;
    const bool alike = dead || (verdict.missed && is_missed_alike(group, verdict, fabric));
    LinkTest& own = singular[{kind.size_bytes, kind.backend}];
    LinkTest& everyones = common[{kind.size_bytes, kind.backend}];
    for (std::size_t i = 0; i < group.links.size(); ++i) {
      const Link& link = group.links[i];
      const LinkVerdict absolute = verdict.against_standard(link);
      LinkVerdict relative = verdict.links[i];
      if (alike && is_dwarfed(relative, verdict)) relative.grade = Grade::fine;
      if (alike) everyones.push_back({&kind, &verdict, &link, dead ? relative : absolute});
      if (!dead)
        own.push_back({&kind, &verdict, &link, absolute.bad() && !alike ? absolute : relative});
    }
  }
  LinkTests tests;
  for (auto& [test, links] : singular) {
    mark_missing_access(links);
    tests.singular.push_back(std::move(links));
    tests.common.push_back(std::move(common[test]));
  }
  return tests;
}

void drop_mute_links(LinkTest& links) {
  const AcrossKinds all(links);
  std::erase_if(links, [&](const JudgedLink& one) {
    return all.has_bad_links() && one.passes_nics() && !one.verdict.bad() && all.is_low(one);
  });
}

std::size_t take_links_of_slow_cpus(LinkTests& tests, const Fabric& fabric,
                                    const std::string& host) {
  std::set<std::pair<int, int>> taken;
  const auto is_driven = [&](const JudgedLink& one) {
    const Link& link = *one.link;
    if (!one.verdict.bad() || one.failed() || fabric.groups.at(*one.kind).on_gpu) return false;
    if (fabric.host(fabric.node_of[link.one]) != host &&
        fabric.host(fabric.node_of[link.other]) != host)
      return false;
    taken.emplace(link.one, link.other);
    return true;
  };
  for (auto* all : {&tests.singular, &tests.common}) {
    for (LinkTest& links : *all) std::erase_if(links, is_driven);
  }
  return taken.size();
}

std::vector<SharedLinks> take_shared_faults(std::vector<LinkTest>& tests, const Fabric& fabric) {
  std::vector<SharedLinks> shared;
  for (const LinkTest& links : tests) {
    for (SharedFault& fault : find_shared_faults(path_tests(links), fabric)) {
      const auto same = [&](const SharedLinks& known) { return is_same_fault(known.fault, fault); };
      if (std::ranges::none_of(shared, same)) shared.push_back({std::move(fault)});
    }
  }
  // A small size is tested on too few links to show a fault, but suffers from it all the same.
  if (!shared.empty()) {
    for (LinkTest& links : tests) take_explained(links, shared, fabric);
  }
  return shared;
}

}  // namespace moebench
