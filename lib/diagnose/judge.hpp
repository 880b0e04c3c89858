#pragma once

#include <vector>

#include "diagnose/fabric.hpp"

namespace moebench {

/// A suspect is tested alone at most this often.
inline constexpr int most_retests = 5;

/// What became of one link among those of its kind.
struct LinkVerdict {
  enum class Grade {
    fine,
    /// Suspect, in a run that ended before it could be retested.
    unconfirmed,
    /// Too little below the rest to stand out from noise alone, but it counts against its ends.
    low,
    slow,
    no_access,
    failed
  };
  /// Where the expected rate comes from.
  enum class Basis { median, alone, stated, earlier };

  Grade grade = Grade::fine;
  Basis basis = Basis::median;
  double measured = no_value;
  double expected = no_value;

  bool bad() const { return grade >= Grade::low; }
};

struct GroupVerdict {
  /// Of the first tests: their median, how many links it is over, and their relative spread.
  double median = no_value;
  std::size_t compared = 0;
  double spread = 0;
  /// Of the ordinary links' retests.
  double spread_alone = 0;
  /// In the order of the group's links.
  std::vector<LinkVerdict> links;
};

/// `population` is the number of links in the whole run, each of which is a chance to err.
/// Without an expectation, nothing is found where most links are slow alike or there is only one.
GroupVerdict judge(const LinkGroup& group, std::size_t population, bool cut_short = false);

/// The links to test alone next, by position: suspects that no retest has cleared, and among them
/// a few ordinary links that show what is normal alone. Empty when no suspect is left.
std::vector<std::size_t> next_retests(const LinkGroup& group);

}  // namespace moebench
