#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/mpi/mpi_ranks.hpp"
#include "run/launch/early_pinning.hpp"
#include "topology/binding.hpp"
#include "topology/placement.hpp"

namespace moebench {

/// Pins this rank, and knows the host it sits on. Make it before allocating any buffer, so that
/// memory is first touched where it will be used.
class Pinning {
 public:
  /// The nodes of `hosts` are the real ones. The rank takes one of the `visible` GPUs, and sits
  /// beside it. Collective.
  Pinning(MpiRanks& hosts, const PinOptions& options, const std::vector<VisibleGpu>& visible,
          const EarlyPinning& early);
  Pinning(MpiRanks& hosts, Bind bind) : Pinning(hosts, {bind}, {}, {}) {}

  /// The ranks on this host.
  MpiRanks& host() const { return *host_; }
  const Machine& machine() const { return machine_; }
  const std::string& hwloc_xml() const { return hwloc_xml_; }
  /// Where the system says that the ranks of this machine run, also those of other containers.
  const Placement& placement() const { return placement_; }
  /// This rank's position in that.
  std::size_t position() const { return position_; }
  const CpuBinding& binding() const { return placement_.bindings[position_]; }
  std::size_t threads() const { return options_.threads; }
  /// Pins the thread that calls it to this rank's core of that number. Empty if nothing is pinned.
  std::function<void(int)> thread_pinner() const;
  /// The CPUs that this rank had in MPI_Init.
  const std::vector<int>& cpus_at_init() const { return cpus_at_init_; }
  /// Those that the job has on this host, whatever this rank was pinned to.
  const std::vector<int>& host_cpus() const { return host_cpus_; }
  /// Moves only the thread that calls it.
  void move_thread(std::span<const int> cpus) const { binder_->bind_thread(cpus); }
  /// The position of this rank's GPU among those visible to it; -1 if there are none.
  int gpu_ordinal() const { return gpu_ordinal_; }
  bool has_spare_core() const;
  /// The NUMA nodes that this rank's memory may come from.
  std::vector<int> memory_nodes() const { return binder_->memory_nodes(); }

  /// The NUMA nodes that this job may run on here; none if it was told not to bind.
  std::vector<int> numa_nodes() const;
  /// How the first `ranks` ranks of this host would sit on one NUMA node.
  Placement placement_on(int numa, std::size_t ranks) const;
  /// Moves the CPUs, and leaves the memory where it is. Of several threads, only the first moves.
  void move_to(const CpuBinding& binding) const;

 private:
  std::vector<int> usable_cpus(int numa) const;

  std::unique_ptr<MpiRanks> host_;
  PinOptions options_;
  std::shared_ptr<const Binder> binder_;
  std::vector<int> cpus_at_init_;
  std::vector<int> host_cpus_;
  std::string hwloc_xml_;
  Machine machine_;
  Placement placement_;
  std::size_t position_ = 0;
  int gpu_ordinal_ = -1;
};

}  // namespace moebench
