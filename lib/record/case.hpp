#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/names.hpp"

namespace moebench {

/// In rising severity: a case has the worst status of its ranks.
enum class Status { ok, skipped, incomplete, wrong };

inline constexpr auto status_names =
    std::to_array<Name<Status>>({{Status::ok, "ok"},
                                 {Status::skipped, "skipped"},
                                 {Status::incomplete, "incomplete"},
                                 {Status::wrong, "wrong"}});

using Texts = std::map<std::string, std::string>;
using Facts = std::map<std::string, double>;

/// What identifies a case across ranks and across runs.
struct CaseKey {
  std::string benchmark;
  std::string op;
  std::string backend;
  int ranks = 0;
  int nodes = 0;
  std::string dtype;
  std::uint64_t size_bytes = 0;
  Texts axes;

  bool operator==(const CaseKey&) const = default;
  /// Empty where the axis does not apply.
  std::string axis(const std::string& name) const;
  /// For people, and different for different keys.
  std::string describe() const;
};

/// How the ranks' values of a series come together in a report.
enum class Fold {
  slowest,  ///< One value a sample; the largest over the ranks counts.
  each,     ///< Every rank's values are kept.
};

inline constexpr auto fold_names =
    std::to_array<Name<Fold>>({{Fold::slowest, "slowest"}, {Fold::each, "each"}});

struct Series {
  Fold fold = Fold::slowest;
  std::vector<double> values;
  bool operator==(const Series&) const = default;
};

/// The series that holds the time of one whole operation.
inline constexpr const char* time_series = "time_us";

/// One rank's view of a case.
struct CaseRecord {
  CaseKey key;
  /// Position in the run's plan, which tables follow.
  std::int64_t order = 0;
  /// How many ranks record this case; with fewer it is incomplete.
  int participants = 0;
  Status status = Status::incomplete;
  std::string note;
  /// Single numbers. A report takes the largest over the ranks.
  Facts facts;
  std::map<std::string, Series> series;

  bool operator==(const CaseRecord&) const = default;
};

/// Everything that one rank stores.
struct RankRecord {
  int rank = 0;
  int ranks = 0;
  Texts environment;
  /// Long texts that one rank stores for its whole node, such as its topology.
  Texts attachments;
  std::vector<CaseRecord> cases;

  bool operator==(const RankRecord&) const = default;
};

/// Raised when a stored run could no longer be read by the previous release.
inline constexpr int format_version = 1;

}  // namespace moebench
