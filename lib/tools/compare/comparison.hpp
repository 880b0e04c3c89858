#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "record/run.hpp"
#include "tools/compare/key_parts.hpp"
#include "tools/compare/statistics.hpp"

namespace moebench {

inline constexpr std::array<const char*, 2> compared_sides{"base", "new"};

/// The base's runs, and the new ones.
using RunSides = std::array<std::vector<Run>, 2>;

/// Whether any run was made of logs, which tell little of their environment.
bool has_imports(const RunSides& sides);

/// A case as the runs of one side have it.
struct SideCase {
  /// Wrong or incomplete if any run says so, and skipped if all do. Nothing if none has the case.
  std::optional<Status> status;
  std::string note;
  /// Where it has that status, if that is not ok and places were pooled.
  std::vector<std::string> places;
  /// Of the runs in which it is ok. A run has a measurement for each pooled place.
  std::size_t measurements = 0;
  std::size_t runs = 0;
  std::size_t samples = 0;
  double median_us = no_value;
};

struct CaseComparison {
  CaseKey key;
  std::array<SideCase, 2> sides;
  /// Only if both sides have times of right data.
  std::optional<Judgement> judgement;
  /// The ignored parts in which the sides differ. `key` is then the base's.
  PartDifferences across;

  /// The change, or why there is none: such as "only in base", "wrong" or "base wrong".
  std::string verdict() const;
  /// What the sides say of it, unless it is ok on both.
  std::string note() const;
};

struct Comparison {
  double tolerance_percent = 0;
  /// In the base's order, then those that only the new side has. Without those that neither ran.
  std::vector<CaseComparison> cases;
  /// The parts of the key that the user said to ignore.
  std::vector<std::string> ignored;
  /// The axes along which a side's cases were taken together.
  std::vector<std::string> pooled;
  /// The parts of the key that only one of two matched cases states.
  std::vector<std::string> unstated;
  /// Whether a rank file of a new run is missing.
  bool lacks_ranks = false;

  std::size_t count(Change change) const;
  std::size_t count_new(Status status) const;
  /// Of the cases that have one.
  std::vector<double> ratios() const;
  /// Only the new side can fail: by a slower or wrong case, or else by an incomplete one. Short of
  /// that, having nothing to compare is bad input.
  ExitStatus status() const;
};

/// Throws InputError if the runs differ in their marks, or if ignoring a part has no effect.
Comparison compare_runs(const RunSides& sides, double tolerance_percent,
                        const std::vector<std::string>& ignored);

}  // namespace moebench
