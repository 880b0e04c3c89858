#include "topology/binding.hpp"

#include <hwloc.h>

#include <algorithm>
#include <new>

#include "base/cast.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/strings.hpp"

namespace moebench {
namespace {

auto empty_set() {
  std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)> set(hwloc_bitmap_alloc(),
                                                                hwloc_bitmap_free);
  if (!set) throw std::bad_alloc();
  return set;
}

}  // namespace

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

Binder::Binder() {
  hwloc_topology_set_cache_types_filter(session_.get(), HWLOC_TYPE_FILTER_KEEP_NONE);
  session_.load_live();
}

std::vector<int> Binder::current_cpus() const {
  const auto set = empty_set();
  // A system that cannot tell, such as macOS, cannot bind either.
  const bool known = hwloc_get_cpubind(session_.get(), set.get(), HWLOC_CPUBIND_PROCESS) == 0;
  return session_.cpus_in(known ? set.get() : hwloc_topology_get_allowed_cpuset(session_.get()));
}

std::vector<int> Binder::memory_nodes() const {
  const auto set = empty_set();
  hwloc_membind_policy_t policy{};
  if (hwloc_get_membind(session_.get(), set.get(), &policy,
                        HWLOC_MEMBIND_THREAD | HWLOC_MEMBIND_BYNODESET) != 0) {
    hwloc_bitmap_fill(set.get());
  }
  hwloc_bitmap_and(set.get(), set.get(), hwloc_topology_get_allowed_nodeset(session_.get()));
  std::vector<int> nodes;
  for (int id = hwloc_bitmap_first(set.get()); id >= 0; id = hwloc_bitmap_next(set.get(), id))
    nodes.push_back(id);
  return nodes;
}

void Binder::bind(std::span<const int> cpus) const {
  const auto set = empty_set();
  for (const int cpu : cpus) hwloc_bitmap_set(set.get(), narrow<unsigned>(cpu));
  if (hwloc_set_cpubind(session_.get(), set.get(), HWLOC_CPUBIND_PROCESS) != 0) {
    const std::string reason = system_reason();
    throw RunError("cannot bind to CPUs [{}]: {}; give the job those CPUs, or use --bind none",
                   format_ranges(cpus), reason);
  }
}

}  // namespace moebench
