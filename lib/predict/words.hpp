#pragma once

#include <set>
#include <string>

#include "predict/estimate.hpp"
#include "predict/system.hpp"
#include "text/json.hpp"

// What the plans of MoE layers and of collectives say alike.
namespace moebench {

/// Adds `prefix`predicted_us and its range, which are null if there is no estimate.
void add_estimate(OrderedJson& json, const std::string& prefix, const Estimate& estimate);
void add_extrapolation(OrderedJson& json, const Estimate& estimate);
/// Null for NaN.
double four_decimals(double value);

inline double percent_above(double value, double base) { return 100 * (value / base - 1); }

/// "81.7 GB".
std::string gigabytes(double bytes);
/// "120-150", with a star if it extrapolates.
std::string range_of(const Estimate& estimate);
/// With as many decimals as a time in microseconds deserves.
std::string rounded_us(double us);
/// The first line of a plan.
std::string describe_system(const System& system);
/// The footnote of that star; empty if there are no reasons.
std::string extrapolation_note(const std::set<std::string>& reasons);
/// Broken into lines for a terminal, after an empty one.
std::string paragraph_of(const std::string& text);

}  // namespace moebench
