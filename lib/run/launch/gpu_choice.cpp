#include "run/launch/gpu_choice.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <string>

namespace moebench {
namespace {

/// The machine's entry for a GPU, or one without a place if it has none.
PciDevice locate(const Machine& machine, const VisibleGpu& gpu, int ordinal) {
  for (const PciDevice& device : machine.gpus) {
    if (device.bus_id == gpu.bus_id.data()) return device;
  }
  return {.index = ordinal};
}

bool is_near(const PciDevice& gpu, const std::vector<int>& cpus) {
  return std::find_first_of(cpus.begin(), cpus.end(), gpu.cpus.begin(), gpu.cpus.end()) !=
         cpus.end();
}

std::vector<int> deal(const Machine& machine, std::span<const std::vector<int>> launched,
                      std::span<const std::vector<VisibleGpu>> seen) {
  std::vector<std::size_t> ranks(seen.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  // Those with the least choice go first.
  std::stable_sort(ranks.begin(), ranks.end(),
                   [&](std::size_t a, std::size_t b) { return seen[a].size() < seen[b].size(); });
  std::vector<int> ordinals(seen.size(), -1);
  std::map<std::string, std::size_t> users;
  for (const bool free_and_near : {true, false}) {
    for (const std::size_t rank : ranks) {
      if (ordinals[rank] >= 0) continue;
      std::vector<std::pair<std::size_t, bool>> drawbacks;
      for (const VisibleGpu& gpu : seen[rank])
        drawbacks.emplace_back(users[gpu.uuid.data()],
                               !is_near(locate(machine, gpu, 0), launched[rank]));
      const auto best = std::min_element(drawbacks.begin(), drawbacks.end());
      if (best == drawbacks.end()) continue;
      if (free_and_near && drawbacks.size() > 1 && (best->first > 0 || best->second)) continue;
      ordinals[rank] = static_cast<int>(best - drawbacks.begin());
      ++users[seen[rank][ordinals[rank]].uuid.data()];
    }
  }
  return ordinals;
}

}  // namespace

GpuPlacement place_by_gpus(const Machine& machine, Bind bind,
                           std::span<const std::vector<int>> launched,
                           std::span<const std::vector<VisibleGpu>> seen) {
  const std::vector<int> ordinals = deal(machine, launched, seen);
  if (std::find(ordinals.begin(), ordinals.end(), -1) != ordinals.end())
    return {plan_placement(machine, bind, launched), ordinals};

  std::vector<int> allowed;
  for (const auto& cpus : launched) allowed.insert(allowed.end(), cpus.begin(), cpus.end());
  // The plan deals the GPUs that the job is near in the order listed, so rank i gets the i-th.
  Machine chosen = machine;
  chosen.gpus.clear();
  for (std::size_t rank = 0; rank < seen.size(); ++rank) {
    PciDevice gpu = locate(machine, seen[rank][ordinals[rank]], ordinals[rank]);
    if (!is_near(gpu, allowed)) gpu.cpus = machine.allowed_cpus;
    chosen.gpus.push_back(std::move(gpu));
  }
  GpuPlacement bindings{plan_placement(chosen, bind, launched), ordinals};
  for (std::size_t rank = 0; rank < seen.size(); ++rank)
    bindings.placement.bindings[rank].gpu = chosen.gpus[rank].index;
  return bindings;
}

}  // namespace moebench
