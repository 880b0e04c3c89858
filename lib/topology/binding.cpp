#include "topology/binding.hpp"

#include <hwloc.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <new>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/strings.hpp"
#include "base/system_files.hpp"
#include "base/units.hpp"

namespace moebench {
namespace {

auto empty_set() {
  std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)> set(hwloc_bitmap_alloc(),
                                                                hwloc_bitmap_free);
  if (!set) throw std::bad_alloc();
  return set;
}

// The kernel is asked directly, since hwloc only pretends to once HWLOC_XMLFILE is set.

/// Room for the 8,192 CPUs that Linux can have.
using KernelSet = std::array<cpu_set_t, 8>;

auto cpus_of(pid_t task) {
  KernelSet mask{};
  sched_getaffinity(task, sizeof mask, mask.data());
  auto set = empty_set();
  for (unsigned cpu = 0; cpu < CHAR_BIT * sizeof mask; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) hwloc_bitmap_set(set.get(), cpu);
  }
  return set;
}

void bind_task(pid_t task, std::span<const int> cpus) {
  KernelSet mask{};
  for (const int cpu : cpus) CPU_SET_S(cpu, sizeof mask, mask.data());
  // A thread may have ended since it was listed.
  if (sched_setaffinity(task, sizeof mask, mask.data()) == 0 || errno == ESRCH) return;
  const std::string reason = system_reason();
  throw RunError("cannot bind to CPUs [{}]: {}; give the job those CPUs, or use --bind none",
                 format_ranges(cpus), reason);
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

std::vector<int> Binder::current_cpus() const { return session_.cpus_in(cpus_of(getpid()).get()); }

std::vector<int> Binder::parent_cpus() const {
  const auto set = cpus_of(getppid());
  hwloc_bitmap_and(set.get(), set.get(), hwloc_topology_get_allowed_cpuset(session_.get()));
  return session_.cpus_in(set.get());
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

std::string Binder::hwloc_xml() const {
  char* buffer = nullptr;
  int length = 0;
  if (hwloc_topology_export_xmlbuffer(session_.get(), &buffer, &length, 0) != 0)
    throw RunError("hwloc cannot describe this node: {}; check lstopo", system_reason());
  std::string xml(buffer);
  hwloc_free_xmlbuffer(session_.get(), buffer);
  return xml;
}

void Binder::bind(std::span<const int> cpus) const {
  for (const std::filesystem::path& task : entries_of("/proc/self/task"))
    bind_task(static_cast<pid_t>(to_integer(task.filename().string()).value_or(0)), cpus);
}

void Binder::bind_thread(std::span<const int> cpus) const { bind_task(0, cpus); }

}  // namespace moebench
