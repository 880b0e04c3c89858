#pragma once

#include <span>
#include <vector>

#include "base/visible_gpu.hpp"
#include "topology/placement.hpp"

namespace moebench {

struct GpuPlacement {
  Placement placement;
  /// Each rank's GPU, as a position among those that it sees; -1 if it sees none.
  std::vector<int> ordinals;
};

/// Gives each rank of a node one of the GPUs `seen` by it: one of its own while there are enough,
/// and near the CPUs that it was `launched` on. Then binds the ranks beside their GPUs.
GpuPlacement place_by_gpus(const Machine& machine, Bind bind,
                           std::span<const std::vector<int>> launched,
                           std::span<const std::vector<VisibleGpu>> seen);

}  // namespace moebench
