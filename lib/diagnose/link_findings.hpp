#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "diagnose/finding.hpp"
#include "diagnose/judged_links.hpp"

namespace moebench {

struct LinkFinding {
  Finding finding;
  /// The ends that it holds something against; none for a switch.
  std::set<int> ends;
  /// Whether any of its links passes NICs.
  bool network = false;
  /// Whether it does not single out its nodes: they all have it, or a signal may be the cause.
  bool doubtful = false;
  /// The ends of a link that did no better on any other, and so may well be its cause.
  std::set<int> no_better;
};

/// What the links say about one node, beside the findings.
struct LinksOfNode {
  /// Whether a link of it was measured that passes no slow switch or rail. Among several nodes,
  /// only those to other nodes count.
  bool tested = false;
  /// Whether such a link is of a kind that has met a rate from outside the run.
  bool judged = false;
  /// Whether one was low in a run that ended before its retests.
  bool unconfirmed = false;
  /// Whether the run ended before it came to one.
  bool unreached = false;
  /// The slow switches and rails that it uses.
  std::set<std::string> behind;
};

struct LinkEvidence {
  std::vector<LinkFinding> findings;
  /// The two nodes of each bad link that a drain list must remove.
  std::vector<std::pair<int, int>> bad_links;
  /// By node.
  std::vector<LinksOfNode> nodes;
};

LinkEvidence examine_links(const Fabric& fabric, LinkTests tests);

}  // namespace moebench
