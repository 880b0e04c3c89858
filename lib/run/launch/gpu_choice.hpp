#pragma once

#include <array>
#include <span>
#include <vector>

#include "topology/placement.hpp"

namespace moebench {

/// A GPU as one process sees it. Both are text that ends with a null.
struct VisibleGpu {
  /// Tells apart the instances of a partitioned GPU, which share a bus id.
  std::array<char, 48> uuid{};
  /// In lower case.
  std::array<char, 16> bus_id{};
};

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
