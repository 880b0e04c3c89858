#pragma once

#include "bench/context.hpp"
#include "bench/node/state.hpp"
#include "predict/system.hpp"

namespace moebench {

struct NodeEffort {
  std::size_t samples = 0;
  double burn_in_seconds = 0;
  /// Whether a GPU that no rank can use must be accounted for.
  bool every_gpu = false;
};

/// What --system named.
std::optional<System> stated_system(const Context& context);

/// A case that only this rank records, of a part of its host.
CaseRecord part_case(const Context& context, const std::string& op, const std::string& part);

/// The tests of each NUMA node, which the host's first rank makes, and of each GPU, which the ranks
/// that see it share out. `states` are the first rank's. Collective.
Experiment plan_part_tests(const Context& context, std::span<const PartState> states,
                           const NodeEffort& effort);

}  // namespace moebench
