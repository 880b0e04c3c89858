#include "topology/hwloc_session.hpp"

#include <hwloc.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/files.hpp"

namespace moebench {

HwlocSession::HwlocSession() : topology_(nullptr, hwloc_topology_destroy) {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) {
    throw RunError("hwloc cannot start: {}; check its installation", system_reason());
  }
  topology_.reset(topology);
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
}

void HwlocSession::load_live() const {
  // These connect to X displays and start GPU runtimes, which is slow and can hang.
  for (const char* component : {"gl", "opencl", "cuda"}) {
    hwloc_topology_set_components(get(), HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, component);
  }
  if (hwloc_topology_load(get()) != 0) {
    throw RunError("hwloc cannot read this node: {}; check lstopo and any HWLOC_ variables",
                   system_reason());
  }
}

std::vector<int> HwlocSession::cpus_in(const hwloc_bitmap_s* set) const {
  // Walks the CPUs and not the set, which may be infinite.
  std::vector<int> cpus;
  hwloc_obj_t cpu = nullptr;
  while ((cpu = hwloc_get_next_obj_by_type(get(), HWLOC_OBJ_PU, cpu)) != nullptr) {
    if (hwloc_bitmap_isset(set, cpu->os_index) != 0)
      cpus.push_back(static_cast<int>(cpu->os_index));
  }
  std::ranges::sort(cpus);
  return cpus;
}

}  // namespace moebench
