#pragma once

#include <array>

namespace moebench {

/// A GPU as one process sees it. Both are text that ends with a null.
struct VisibleGpu {
  /// Tells apart the instances of a partitioned GPU, which share a bus id.
  std::array<char, 48> uuid{};
  /// In lower case.
  std::array<char, 16> bus_id{};
};

}  // namespace moebench
