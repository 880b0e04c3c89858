#pragma once

#include <string>

#include "base/names.hpp"
#include "base/statistics.hpp"

namespace moebench {

/// A row of health/findings.csv.
struct Finding {
  /// In the order of the table. Of several about one link, the first kind is kept.
  enum class Kind {
    wrong_data,
    slow_switch,
    slow_rail,
    slow_node,
    slow_rank,
    failed_link,
    slow_link,
    wrong_result,
    slow_compute,
    slow_memory,
    slow_copy,
    throttled,
    bad_state,
    counter_rose,
    mismatch
  };

  Kind kind = Kind::slow_link;
  std::string subject;
  std::string peer;
  double measured_gbs = no_value;
  double expected_gbs = no_value;
  std::string detail;
  /// The host that it is about; empty for a link between two hosts, a switch or a rail.
  std::string node;
  /// Whether it alone drains that host, which otherwise is a suspect.
  bool decisive = false;
};

inline constexpr auto finding_names =
    std::to_array<Name<Finding::Kind>>({{Finding::Kind::wrong_data, "wrong_data"},
                                        {Finding::Kind::slow_switch, "slow_switch"},
                                        {Finding::Kind::slow_rail, "slow_rail"},
                                        {Finding::Kind::slow_node, "slow_node"},
                                        {Finding::Kind::slow_rank, "slow_rank"},
                                        {Finding::Kind::failed_link, "failed_link"},
                                        {Finding::Kind::slow_link, "slow_link"},
                                        {Finding::Kind::wrong_result, "wrong_result"},
                                        {Finding::Kind::slow_compute, "slow_compute"},
                                        {Finding::Kind::slow_memory, "slow_memory"},
                                        {Finding::Kind::slow_copy, "slow_copy"},
                                        {Finding::Kind::throttled, "throttled"},
                                        {Finding::Kind::bad_state, "bad_state"},
                                        {Finding::Kind::counter_rose, "counter_rose"},
                                        {Finding::Kind::mismatch, "mismatch"}});

/// A row of health/nodes.csv.
struct NodeVerdict {
  enum class Verdict { good, drain, suspect, untested };

  std::string node;
  Verdict verdict = Verdict::untested;
  std::string reason;
  /// For a good node, whether all its speeds were held against something that can fail.
  bool speed_judged = false;
};

inline constexpr auto verdict_names =
    std::to_array<Name<NodeVerdict::Verdict>>({{NodeVerdict::Verdict::good, "good"},
                                               {NodeVerdict::Verdict::drain, "drain"},
                                               {NodeVerdict::Verdict::suspect, "suspect"},
                                               {NodeVerdict::Verdict::untested, "untested"}});

}  // namespace moebench
