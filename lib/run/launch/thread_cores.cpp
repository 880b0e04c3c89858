#include "run/launch/thread_cores.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/strings.hpp"

namespace moebench {
namespace {

using CpuList = std::vector<int>;

CpuList joined(std::span<const CpuList> sets) {
  CpuList all;
  for (const CpuList& set : sets) all.insert(all.end(), set.begin(), set.end());
  std::ranges::sort(all);
  return all;
}

enum class Reach { numa_node, package, machine };

int region_of(const Machine& machine, const CpuList& core, Reach reach) {
  if (reach == Reach::numa_node) return sole_numa_node(machine, core);
  for (const Package& package : machine.packages) {
    if (reach == Reach::package && std::ranges::binary_search(package.cpus, core[0]))
      return package.id;
  }
  return -1;
}

/// The machine with each run of `threads` cores of a region fused to one, and the rest left out.
Machine fuse_cores(Machine machine, std::span<const CpuList> cores, std::size_t threads,
                   Reach reach) {
  machine.cores.clear();
  std::map<int, std::vector<CpuList>> runs;
  for (const CpuList& core : cores) {
    std::vector<CpuList>& run = runs[region_of(machine, core, reach)];
    run.push_back(core);
    if (run.size() < threads) continue;
    machine.cores.push_back(joined(run));
    run.clear();
  }
  return machine;
}

Placement narrowed(const Machine& machine, Placement placement, std::size_t threads) {
  for (CpuBinding& binding : placement.bindings) {
    const std::vector<CpuList> cores = split_by_core(machine, binding.cpus);
    binding.cpus = joined(std::span(cores).first(threads));
    binding.numa = sole_numa_node(machine, binding.cpus);
  }
  return placement;
}

}  // namespace

std::vector<CpuList> split_by_core(const Machine& machine, std::span<const int> cpus) {
  std::vector<CpuList> cores;
  for (CpuList core : machine.cores) {
    std::erase_if(core, [&](int cpu) { return !std::ranges::binary_search(cpus, cpu); });
    if (!core.empty()) cores.push_back(std::move(core));
  }
  return cores;
}

Placement place_threads(const Machine& machine, Bind bind, std::span<const CpuList> launched,
                        std::size_t threads) {
  Placement as_launched = plan_placement(machine, bind, launched);
  if (bind == Bind::none) return as_launched;
  const auto is_roomy = [&](const CpuList& cpus) { return cores_in(machine, cpus) >= threads; };
  if (as_launched.kept_launcher_binding && std::ranges::all_of(launched, is_roomy))
    return narrowed(machine, as_launched, threads);

  const std::vector<CpuList> cores = split_by_core(machine, joined(launched));
  for (const Reach reach : {Reach::numa_node, Reach::package, Reach::machine}) {
    const Machine fused = fuse_cores(machine, cores, threads, reach);
    if (fused.cores.size() < launched.size()) continue;
    // Bind::numa would let the ranks of a NUMA node share its cores.
    const Placement placement =
        plan_placement(fused, bind == Bind::numa ? Bind::core : bind, launched);
    return narrowed(machine, placement, threads);
  }
  throw InputError(
      "--threads {0} needs {1} cores for this host's {2}, but the launcher gave {3}; use 'mpirun "
      "--bind-to none' or 'srun --cpus-per-task={0} --hint=nomultithread', fewer threads, or "
      "--bind none to share cores",
      threads, threads * launched.size(), counted(launched.size(), "rank"), cores.size());
}

}  // namespace moebench
