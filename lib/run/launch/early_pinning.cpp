#include "run/launch/early_pinning.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "run/launch/thread_cores.hpp"
#include "topology/binding.hpp"

namespace moebench {
namespace {

/// More ranks than this on a host are not one for each GPU, and would take long to find the I/O
/// devices each for itself.
constexpr std::size_t most_gpu_ranks = 16;

/// Whether rank i will take the host's i-th GPU, which is all that can be assumed before CUDA runs.
bool takes_gpus_in_order(std::size_t ranks) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible == nullptr || *visible == 0) return true;
  const std::vector<std::string> ids = split(visible, ',');
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    if (rank >= ids.size() || ids[rank] != std::to_string(rank)) return false;
  }
  return true;
}

}  // namespace

GpuPlacement plan_ranks(Machine machine, const PinOptions& options,
                        std::span<const std::vector<int>> launched,
                        std::span<const std::vector<VisibleGpu>> seen) {
  const bool on_host = std::ranges::all_of(seen, &std::vector<VisibleGpu>::empty);
  if (on_host && (options.threads > 1 || launched.size() > most_gpu_ranks)) machine.gpus.clear();
  if (options.threads == 1) return place_by_gpus(machine, options.bind, launched, seen);
  return {place_threads(machine, options.bind, launched, options.threads),
          std::vector(launched.size(), -1)};
}

EarlyPinning pin_early(const Launcher& launcher, const PinOptions& options) {
  const std::size_t ranks = launcher.local_tasks;
  if (ranks == 0 || options.bind == Bind::none) return {};
  try {
    const Binder binder;
    const std::vector<int> own = binder.current_cpus();
    // A launcher that binds gives each rank less than it has itself, and not the same to all.
    if (own.size() < binder.parent_cpus().size()) return {};
    const Machine machine = parse_machine(
        ranks <= most_gpu_ranks ? live_hwloc_xml() : binder.hwloc_xml(), "this node's topology");
    if (!machine.gpus.empty() && !takes_gpus_in_order(ranks)) return {};
    const GpuPlacement plan = plan_ranks(machine, options, std::vector(ranks, own),
                                         std::vector<std::vector<VisibleGpu>>(ranks));
    const std::vector<int>& cpus = plan.placement.bindings[launcher.local_task].cpus;
    binder.bind(cpus);
    return {own, cpus};
  } catch (const Error&) {
    // Pinning meets it again once MPI runs, so that only one rank says so.
    return {};
  }
}

}  // namespace moebench
