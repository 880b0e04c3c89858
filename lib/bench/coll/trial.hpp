#pragma once

#include <memory>
#include <string>

#include "bench/backend.hpp"
#include "bench/coll/layout.hpp"
#include "measure/trial.hpp"

namespace moebench {

/// How the operations of a sample are called.
struct CollMode {
  /// What the host does after each group of operations. With `each_sample` a sample is one group.
  enum class Wait { never, with_barrier, alone, each_sample };

  /// The operations that the back end gets as one group.
  std::size_t grouped = 1;
  Wait wait = Wait::never;
  /// Whether each rank registers its own buffers.
  bool registered = false;

  /// The operations in a sample, which are whole groups.
  std::size_t batch(std::size_t usual) const;
  /// For the `mode` axis, as "group4+wait"; empty for the usual way.
  std::string label(const RouteInfo& route) const;
};

/// Collective over the team, which outlives the trial.
std::unique_ptr<Trial> make_coll_trial(MpiRanks& team, const Backend& backend,
                                       const CollLayout& call, const CollMode& mode,
                                       std::size_t batch, std::uint64_t seed);

}  // namespace moebench
