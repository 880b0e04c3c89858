#include "run/launch/pinning.hpp"

#include <algorithm>
#include <iterator>
#include <set>

#include "run/launch/mpi_session.hpp"
#include "run/launch/thread_cores.hpp"

namespace moebench {
namespace {

template <class T>
std::vector<std::vector<T>> gather_lists(const MpiRanks& ranks, const std::vector<T>& mine) {
  return ranks.exchange(std::vector(ranks.size(), mine));
}

std::vector<int> cpus_of_job(const MpiRanks& host, const std::vector<int>& own,
                             const Binder& binder) {
  std::set<int> all;
  for (const auto& cpus : gather_lists(host, own)) all.insert(cpus.begin(), cpus.end());
  // mpirun gives a rank only some of its own CPUs, but Slurm's daemon also has other jobs'.
  const Launcher& launcher = current_launcher();
  if (launcher.direct && launcher.name != "srun") {
    for (const int cpu : binder.parent_cpus()) all.insert(cpu);
  }
  return {all.begin(), all.end()};
}

/// Of ranks that run `threads` threads each on these CPUs.
Placement observed(const Machine& machine, std::span<const std::vector<int>> cpus,
                   std::size_t threads) {
  Placement placement = plan_placement(machine, Bind::none, cpus);
  std::vector<std::vector<int>> of_threads;
  for (const std::vector<int>& set : cpus) of_threads.insert(of_threads.end(), threads, set);
  placement.cores_shared = of_threads.size() > machine.cores.size() ||
                           plan_placement(machine, Bind::none, of_threads).cores_shared;
  return placement;
}

}  // namespace

Pinning::Pinning(MpiRanks& hosts, const PinOptions& options, const std::vector<VisibleGpu>& visible,
                 const EarlyPinning& early)
    : host_(hosts.split(hosts.node())), options_(options) {
  agree_on_input(hosts, [&] {
    binder_ = std::make_shared<const Binder>();
    cpus_at_init_ = binder_->current_cpus();
    // Finding the I/O devices is slow, and slower still when every rank does it.
    if (host_->rank() == 0) hwloc_xml_ = live_hwloc_xml();
  });
  hwloc_xml_ = host_->broadcast(hwloc_xml_, 0);
  // Some MPIs bind in MPI_Init, and that then counts as the launcher's choice.
  const bool as_pinned = std::ranges::includes(early.moved_to, cpus_at_init_);
  const std::vector<int>& started_on = as_pinned ? early.launched_on : cpus_at_init_;
  host_cpus_ = cpus_of_job(*host_, started_on, *binder_);

  // Containers that were given the same CPUs must divide them, or all would take the first.
  const auto everyone = hosts.on_this_machine();
  const bool alike = std::ranges::all_of(gather_lists(*everyone, started_on),
                                         [&](const auto& cpus) { return cpus == started_on; });
  const MpiRanks& sharers = alike ? *everyone : *host_;
  const auto launched = gather_lists(sharers, started_on);
  const auto seen = gather_lists(sharers, visible);
  GpuPlacement plan;
  agree_on_input(hosts, [&] {
    machine_ = parse_machine(hwloc_xml_, "this node's topology");
    plan = plan_ranks(machine_, options, launched, seen);
    const std::vector<int>& cpus = plan.placement.bindings[sharers.rank()].cpus;
    if (cpus != cpus_at_init_) binder_->bind(cpus);
  });
  gpu_ordinal_ = plan.ordinals[sharers.rank()];

  position_ = everyone->rank();
  placement_ = observed(machine_, gather_lists(*everyone, binder_->current_cpus()), threads());
  placement_.kept_launcher_binding = plan.placement.kept_launcher_binding;
  placement_.bindings[position_].gpu = plan.placement.bindings[sharers.rank()].gpu;
  if (const auto pin = thread_pinner()) pin(0);
}

std::function<void(int)> Pinning::thread_pinner() const {
  if (threads() == 1 || options_.bind == Bind::none) return {};
  return [binder = binder_, cores = split_by_core(machine_, binding().cpus)](int thread) {
    binder->bind_thread(cores[thread % cores.size()]);
  };
}

void Pinning::move_to(const CpuBinding& binding) const {
  if (threads() == 1) return binder_->bind(binding.cpus);
  binder_->bind_thread(split_by_core(machine_, binding.cpus).at(0));
}

bool Pinning::has_spare_core() const {
  // A new thread would inherit the first one's core.
  if (threads() > 1) return false;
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
  if (options_.bind == Bind::none) return {};
  return numa_nodes_of(machine_, machine_.allowed_cpus);
}

Placement Pinning::placement_on(int numa, std::size_t ranks) const {
  return plan_placement(machine_, Bind::core, std::vector(ranks, usable_cpus(numa)));
}

}  // namespace moebench
