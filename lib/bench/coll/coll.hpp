#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/options.hpp"
#include "bench/coll/trial.hpp"
#include "bench/context.hpp"

namespace moebench {

/// What nccl-tests can vary and the options of `coll` cannot. Empty members change nothing.
struct CollVariation {
  CollMode mode;
  /// A rank's group, from 0. It takes the place of --split.
  std::function<int(int rank)> group_of;
  /// The blocks of an alltoallv among that many ranks, for one of --sizes.
  std::function<CollTraffic(int ranks, std::size_t wanted)> traffic;
  /// Names the traffic, for the `pattern` axis.
  std::string pattern;
};

/// Collective. Throws InputError on all ranks or on none.
std::vector<Experiment> plan_collectives(const Arguments& arguments, const Context& context,
                                         const CollVariation& variation);

}  // namespace moebench
