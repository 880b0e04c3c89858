#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

struct hwloc_topology;
struct hwloc_bitmap_s;

namespace moebench {

/// Owns an hwloc topology. It keeps the CPUs that this process's cgroup withholds, since another
/// rank's cgroup may grant them.
class HwlocSession {
 public:
  HwlocSession();

  hwloc_topology* get() const { return topology_.get(); }
  /// Discovers this node, once any filters are set.
  void load_live() const;
  /// The online CPUs in `set`, sorted.
  std::vector<int> cpus_in(const hwloc_bitmap_s* set) const;

 private:
  std::unique_ptr<hwloc_topology, void (*)(hwloc_topology*)> topology_;
};

/// Reads and sets the CPUs of this whole process. Making one reads the node's topology; after that
/// a call costs a few system calls a thread.
class Binder {
 public:
  Binder();

  std::vector<int> current_cpus() const;
  /// Those of the parent process that this one's cgroup allows; none if they cannot be read.
  std::vector<int> parent_cpus() const;
  /// The NUMA nodes that its memory policy and its cgroup let new pages come from.
  std::vector<int> memory_nodes() const;
  /// Throws RunError if the system refuses.
  void bind(std::span<const int> cpus) const;
  /// The same for the calling thread alone.
  void bind_thread(std::span<const int> cpus) const;
  /// This node in hwloc's XML, without the I/O devices that are slow to find.
  std::string hwloc_xml() const;

 private:
  HwlocSession session_;
};

}  // namespace moebench
