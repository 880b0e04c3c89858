#pragma once

#include <map>
#include <string>
#include <vector>

#include "diagnose/judge.hpp"
#include "diagnose/shared_faults.hpp"

namespace moebench {

/// A link with all that is known about it.
struct JudgedLink {
  const LinkKind* kind;
  const GroupVerdict* group;
  const Link* link;
  LinkVerdict verdict;

  double share() const { return verdict.measured / verdict.expected; }
  bool failed() const { return verdict.grade == LinkVerdict::Grade::failed; }
  bool passes_nics() const { return kind->traits.network && !kind->traits.nvlink; }
  /// Why it is bad.
  std::string reason() const;
};

/// The links of one back end and size.
using LinkTest = std::vector<JudgedLink>;

struct LinkTests {
  /// Bad where a link sets some nodes apart from the others.
  std::vector<LinkTest> singular;
  /// Bad where all nodes miss a standard alike, or no link worked at all.
  std::vector<LinkTest> common;
};

LinkTests link_tests(const Fabric& fabric, const std::map<LinkKind, GroupVerdict>& verdicts);

/// Drops the links that are as slow as the bad ones, and fine only in that their whole kind is.
/// They must not speak for their ends.
void drop_mute_links(LinkTest& links);

/// Takes out the slow links that the processors of `host` drive. Returns how many there were.
std::size_t take_links_of_slow_cpus(LinkTests& tests, const Fabric& fabric,
                                    const std::string& host);

/// A slow switch or rail with the links through it, of the test that shows it best.
struct SharedLinks {
  SharedFault fault;
  LinkTest links;
};

/// Finds the slow switches and rails, and takes the links that they explain out of the tests.
std::vector<SharedLinks> take_shared_faults(std::vector<LinkTest>& tests, const Fabric& fabric);

}  // namespace moebench
