#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "base/units.hpp"

namespace moebench {

/// The cores on which a rank's floors are measured.
struct Cores {
  static constexpr std::size_t shared_bytes = 4 * mib;

  /// As in CommOptions.
  std::size_t threads = 1;
  std::function<void(int)> on_thread_start;
  /// Zeroed memory of each rank of this host, which all can reach, and which of them is this
  /// rank's. Empty on all ranks if any cannot share memory or has no core of its own.
  std::vector<std::byte*> shared;
  std::size_t own = 0;
};

}  // namespace moebench
