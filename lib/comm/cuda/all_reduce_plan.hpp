#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <vector>

namespace moebench::comm {

/// The kernels for an all-reduce in peer memory. `two_shot` can do any.
enum class AllReduce { flagged, one_shot, two_shot, in_switch };
inline constexpr std::array all_reduce_names{"flagged", "one_shot", "two_shot", "in_switch"};

/// Which kernel is fastest at which size, for one set of ranks.
struct AllReducePlan {
  struct Row {
    std::size_t bytes = 0;
    /// By kernel; infinite for one that is not to be used.
    std::array<double, all_reduce_names.size()> seconds{};
  };
  /// Ascending. A row serves the sizes above the one before it.
  std::vector<Row> rows;

  /// The fastest for a call. Past the last row, only kernels whose traffic does not grow with the
  /// ranks are in the running.
  AllReduce choose(std::size_t bytes, bool in_place, bool switch_can) const;
  /// Whether some call of at most `bytes` would be reduced in the switch.
  bool uses_switch(std::size_t bytes) const;
  /// "flagged to 32 KiB, one_shot to 256 KiB, then two_shot".
  std::string describe() const;
};

}  // namespace moebench::comm
