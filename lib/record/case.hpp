#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/names.hpp"
#include "record/keys.hpp"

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

template <class Value>
Value value_or(const std::map<std::string, Value>& map, const std::string& name,
               const std::type_identity_t<Value>& absent = {}) {
  const auto found = map.find(name);
  return found == map.end() ? absent : found->second;
}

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
  std::string axis(const std::string& name) const { return value_or(axes, name); }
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

/// What a route declares about itself. Reports go by these, and never by its name.
struct RecordedTraits {
  /// Kinds of baseline. Other routes are compared with the highest that is present.
  static constexpr int host = 1, gpu = 2;
  int baseline = 0;
  bool peer_memory = false;
  bool gpu_memory = false;
  /// False for a case that was stored without them.
  bool declared = false;
  /// Imported from a table of samples, where a log has one value for a case.
  bool imported_table = false;
};

/// From the case's facts. The first release and imports store none, so there the name decides.
RecordedTraits traits_of(const CaseRecord& record);
/// The first release's routes with peer memory, all of which its reports name.
std::vector<std::string> undeclared_peer_routes();

/// Everything that one rank stores.
struct RankRecord {
  int rank = 0;
  int ranks = 0;
  Texts environment;
  /// Long texts that one rank stores for its whole node, such as its topology.
  Texts attachments;
  std::vector<CaseRecord> cases;

  bool operator==(const RankRecord&) const = default;
  /// Empty where the environment lacks it.
  std::string setting(const std::string& name) const { return value_or(environment, name); }
};

/// Raised when a stored run could no longer be read by the previous release.
inline constexpr int format_version = 1;

}  // namespace moebench
