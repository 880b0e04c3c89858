#pragma once

#include <span>
#include <string>
#include <vector>

#include "diagnose/finding.hpp"
#include "record/run.hpp"

namespace moebench {

/// What a run holds about a host as a whole, or about one of its NUMA nodes, GPUs or ports.
struct NodePart {
  enum class Kind { host, numa, gpu, port };

  std::string host;
  std::string name;
  Kind kind = Kind::host;
  /// Its state. Null where that was not read.
  const Case* before = nullptr;
  const Case* after = nullptr;
  Cases tests;

  /// The latest; NaN if there is none.
  double reading(const std::string& reading) const;
  /// Its "model", "driver" or "firmware"; empty if unknown.
  std::string identity(const std::string& what) const;
  Finding finding(Finding::Kind what, bool decisive, std::string detail) const;
};

/// NaN if `state` is null or lacks it.
double reading_in(const Case* state, const std::string& reading);

/// They point into the run, and go by host.
std::vector<NodePart> node_parts(const Run& run);

/// A finished test, in bytes or operations a second.
struct PartSpeed {
  const NodePart* part = nullptr;
  const Case* test = nullptr;
  double rate = no_value;
  /// At the end of a burn-in.
  double sustained = no_value;
  /// What it is held against: the rates of like parts, and the maker's. Either may be NaN.
  double of_peers = no_value;
  double sustained_by_peers = no_value;
  double nominal = no_value;

  bool judged() const { return of_peers > 0 || nominal > 0; }
};

std::vector<PartSpeed> part_speeds(const Run& run, std::span<const NodePart> parts);

/// "12.3 GB/s" or "650 TFLOPS", as fits the test.
std::string format_part_rate(const Case& test, double rate);

void find_slow_parts(std::span<const PartSpeed> speeds, std::vector<Finding>& findings);
void find_bad_states(const NodePart& part, std::vector<Finding>& findings);
void find_mismatches(std::span<const NodePart> parts, std::vector<Finding>& findings);

}  // namespace moebench
