#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/mpi/mpi_ranks.hpp"
#include "run/launch/gpu_choice.hpp"
#include "topology/binding.hpp"
#include "topology/placement.hpp"

namespace moebench {

/// Pins this rank, and knows the host it sits on. Make it before allocating any buffer, so that
/// memory is first touched where it will be used.
class Pinning {
 public:
  /// The nodes of `hosts` are the real ones. The rank takes one of the `visible` GPUs, and sits
  /// beside it. Collective.
  Pinning(MpiRanks& hosts, Bind bind, const std::vector<VisibleGpu>& visible = {});

  /// The ranks on this host.
  MpiRanks& host() const { return *host_; }
  const Machine& machine() const { return machine_; }
  const std::string& hwloc_xml() const { return hwloc_xml_; }
  const Placement& placement() const { return placement_; }
  const CpuBinding& binding() const { return placement_.bindings[host_->rank()]; }
  /// The position of this rank's GPU among those visible to it; -1 if there are none.
  int gpu_ordinal() const { return gpu_ordinal_; }
  bool has_spare_core() const;
  /// The NUMA nodes that this rank's memory may come from.
  std::vector<int> memory_nodes() const { return binder_->memory_nodes(); }

  /// The NUMA nodes that this job may run on here; none if it was told not to bind.
  std::vector<int> numa_nodes() const;
  /// How the first `ranks` ranks of this host would sit on one NUMA node.
  Placement placement_on(int numa, std::size_t ranks) const;
  /// Moves the CPUs, and leaves the memory where it is.
  void move_to(const CpuBinding& binding) const { binder_->bind(binding.cpus); }

 private:
  std::vector<int> usable_cpus(int numa) const;

  std::unique_ptr<MpiRanks> host_;
  Bind bind_;
  std::unique_ptr<Binder> binder_;
  std::string hwloc_xml_;
  Machine machine_;
  Placement placement_;
  int gpu_ordinal_ = -1;
};

}  // namespace moebench
