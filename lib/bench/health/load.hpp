#pragma once

#include "bench/health/cuts.hpp"
#include "bench/health/links.hpp"

// The loaded phase. Each rank of a cut's nodes faces the rank in its position on the other side.
namespace moebench {

/// All of them copy `bytes` both ways at once.
Experiment plan_bisection(const LinkPlanner& planner, const Cut& cut, std::size_t bytes);

/// A few of them time small messages, first on a quiet network and then while the rest copy up to
/// `bytes` at a time without a pause.
Experiment plan_latency(const LinkPlanner& planner, const Cut& cut, std::size_t bytes);

}  // namespace moebench
