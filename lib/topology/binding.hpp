#pragma once

#include <span>
#include <vector>

#include "topology/hwloc_session.hpp"

namespace moebench {

/// Reads and sets the CPUs of this whole process. Making one reads the node's topology; after that
/// a call costs a few system calls a thread.
class Binder {
 public:
  Binder();

  std::vector<int> current_cpus() const;
  /// The NUMA nodes that its memory policy and its cgroup let new pages come from.
  std::vector<int> memory_nodes() const;
  /// Throws RunError if the system refuses.
  void bind(std::span<const int> cpus) const;

 private:
  HwlocSession session_;
};

}  // namespace moebench
