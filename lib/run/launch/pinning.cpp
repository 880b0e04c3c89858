#include "run/launch/pinning.hpp"

#include <algorithm>
#include <iterator>

#include "run/launch/mpi_session.hpp"

namespace moebench {

Pinning::Pinning(MpiRanks& hosts, Bind bind, const std::vector<VisibleGpu>& visible)
    : host_(hosts.split(hosts.node())), bind_(bind) {
  std::vector<int> started_on;
  agree_on_input(hosts, [&] {
    binder_ = std::make_unique<Binder>();
    started_on = binder_->current_cpus();
    // Finding the I/O devices is slow, and slower still when every rank does it.
    if (host_->rank() == 0) hwloc_xml_ = live_hwloc_xml();
  });
  hwloc_xml_ = host_->broadcast(hwloc_xml_, 0);
  const auto launched = host_->exchange(std::vector(host_->size(), started_on));
  const auto seen = host_->exchange(std::vector(host_->size(), visible));
  agree_on_input(hosts, [&] {
    machine_ = parse_machine(hwloc_xml_, "this node's topology");
    const GpuPlacement bindings = place_by_gpus(machine_, bind, launched, seen);
    placement_ = bindings.placement;
    gpu_ordinal_ = bindings.ordinals[host_->rank()];
    if (binding().cpus != started_on) move_to(binding());
  });
}

bool Pinning::has_spare_core() const {
  std::vector<int> all;
  for (const CpuBinding& one : placement_.bindings)
    all.insert(all.end(), one.cpus.begin(), one.cpus.end());
  std::sort(all.begin(), all.end());
  all.erase(std::unique(all.begin(), all.end()), all.end());
  return cores_in(machine_, binding().cpus) >= 2 &&
         cores_in(machine_, all) >= 2 * placement_.bindings.size();
}

std::vector<int> Pinning::usable_cpus(int numa) const {
  std::vector<int> cpus;
  std::copy_if(machine_.allowed_cpus.begin(), machine_.allowed_cpus.end(), std::back_inserter(cpus),
               [&](int cpu) { return sole_numa_node(machine_, {&cpu, 1}) == numa; });
  return cpus;
}

std::vector<int> Pinning::numa_nodes() const {
  if (bind_ == Bind::none) return {};
  return numa_nodes_of(machine_, machine_.allowed_cpus);
}

Placement Pinning::placement_on(int numa, std::size_t ranks) const {
  return plan_placement(machine_, Bind::core, std::vector(ranks, usable_cpus(numa)));
}

}  // namespace moebench
