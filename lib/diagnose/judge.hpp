#pragma once

#include <optional>
#include <vector>

#include "diagnose/baseline.hpp"
#include "diagnose/fabric.hpp"
#include "diagnose/standard.hpp"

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
  enum class Basis { median, alone, standard };

  Grade grade = Grade::fine;
  Basis basis = Basis::median;
  double measured = no_value;
  double expected = no_value;

  bool bad() const { return grade >= Grade::low; }
};

struct GroupVerdict : Baseline {
  /// Of the ordinary links' retests.
  double spread_alone = 0;
  /// Against each other, in the order of the group's links.
  std::vector<LinkVerdict> links;
  std::optional<Standard> standard;
  /// Whether the median clearly reaches the standard, or clearly does not.
  bool met = false;
  bool missed = false;

  /// Slow only where the median is too.
  LinkVerdict against_standard(const Link& link) const;
};

/// `population` is the number of links in the whole run, each of which is a chance to err.
/// Without a standard, nothing is found where all links are slow alike or there is only one.
GroupVerdict judge(const LinkGroup& group, std::size_t population, bool cut_short = false);

/// The links to test alone next, by position: suspects that no retest has cleared, and among them
/// a few ordinary links that show what is normal alone. Empty when no suspect is left.
std::vector<std::size_t> next_retests(const LinkGroup& group);

}  // namespace moebench
