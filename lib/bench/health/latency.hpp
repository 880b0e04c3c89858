#pragma once

#include "bench/context.hpp"
#include "measure/sampler.hpp"
#include "moebench/copies.hpp"

namespace moebench {

/// What a rank does while latency is measured.
struct LatencyRole {
  /// -1 if it sits out.
  int peer = -1;
  /// A ping-pong to time, or else copies that make the load.
  CopyPlan plan;
  /// A pair that has no others to make the load sends this much itself, beside each ping-pong.
  std::size_t own_load_bytes = 0;
};

/// Finishes the rank's cases: the quiet and the loaded one of a ping-pong, or the one of the load.
/// The harness cannot, since its barriers would let the load pause for each sample. Collective.
void measure_latency(const Context& context, const Backend& backend, const LatencyRole& role,
                     std::span<CaseRecord> cases, const Settings& settings, Heartbeat& heartbeat);

}  // namespace moebench
