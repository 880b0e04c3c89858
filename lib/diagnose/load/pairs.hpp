#pragma once

#include <map>
#include <string>
#include <vector>

#include "record/run.hpp"

namespace moebench {

/// The ops of the loaded phase, whose benchmark is `health`.
namespace load_ops {
inline constexpr const char* bisection = "bisection";
inline constexpr const char* quiet = "latency_quiet";
inline constexpr const char* loaded = "latency_loaded";
inline constexpr const char* background = "background";
}  // namespace load_ops

/// The loaded phase's cases that have times, by their cut.
std::vector<std::pair<std::string, Cases>> loaded_cases(const Run& run);

/// Two ranks that copied both ways while all others did. Rates are one way, in GB/s.
struct LoadedPair {
  const RankPlace* one;
  const RankPlace* other;
  double rate;
  /// Of its fastest sample, which noise lowers least.
  double peak;
  /// What the slower of its nodes usually gave in the link tests across that cut; NaN if unknown.
  double unloaded;
};

/// Of one cut's cases. They point into the run.
std::vector<LoadedPair> loaded_pairs(const Run& run, const Cases& cases);

}  // namespace moebench
