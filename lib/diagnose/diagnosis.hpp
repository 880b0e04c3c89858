#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/names.hpp"
#include "diagnose/judge.hpp"

namespace moebench {

/// A row of health/findings.csv.
struct Finding {
  /// In the order of the table. Of several about one link, the first kind is kept.
  enum class Kind { wrong_data, slow_node, slow_rank, failed_link, slow_link };

  Kind kind = Kind::slow_link;
  std::string subject;
  std::string peer;
  double measured_gbs = no_value;
  double expected_gbs = no_value;
  std::string detail;
};

inline constexpr auto finding_names =
    std::to_array<Name<Finding::Kind>>({{Finding::Kind::wrong_data, "wrong_data"},
                                        {Finding::Kind::slow_node, "slow_node"},
                                        {Finding::Kind::slow_rank, "slow_rank"},
                                        {Finding::Kind::failed_link, "failed_link"},
                                        {Finding::Kind::slow_link, "slow_link"}});

struct Diagnosis {
  /// Has the keys of the fabric's groups.
  std::map<LinkKind, GroupVerdict> verdicts;
  std::vector<Finding> findings;
};

Diagnosis diagnose(const Fabric& fabric);

/// "rank 3", or a node's name where the ends are nodes.
std::string end_name(const Fabric& fabric, int end);

}  // namespace moebench
