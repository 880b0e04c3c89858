#include "topology/machine.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/strings.hpp"
#include "base/units.hpp"

namespace moebench {
namespace {

/// Null for a CPU whose node is offline or withheld.
const NumaNode* own_node(const Machine& machine, int cpu) {
  const NumaNode* own = nullptr;
  for (const NumaNode& node : machine.numa_nodes) {
    if (std::ranges::binary_search(node.cpus, cpu) &&
        (own == nullptr || node.cpus.size() < own->cpus.size())) {
      own = &node;
    }
  }
  return own;
}

}  // namespace

std::size_t cores_in(const Machine& machine, std::span<const int> cpus) {
  const std::set<int> wanted(cpus.begin(), cpus.end());
  return std::ranges::count_if(machine.cores, [&](const auto& core) {
    return std::ranges::any_of(core, [&](int cpu) { return wanted.contains(cpu); });
  });
}

std::vector<int> numa_nodes_of(const Machine& machine, std::span<const int> cpus) {
  std::set<int> ids;
  for (const int cpu : cpus) {
    if (const NumaNode* node = own_node(machine, cpu)) ids.insert(node->id);
  }
  return {ids.begin(), ids.end()};
}

int sole_numa_node(const Machine& machine, std::span<const int> cpus) {
  const NumaNode* node = cpus.empty() ? nullptr : own_node(machine, cpus.front());
  const auto is_there = [&](int cpu) { return own_node(machine, cpu) == node; };
  return node != nullptr && std::ranges::all_of(cpus, is_there) ? node->id : -1;
}

std::string describe_machine(const Machine& machine) {
  std::vector<std::string> parts;
  const auto add = [&](std::size_t count, std::string_view noun) {
    if (count > 0) parts.push_back(counted(count, noun));
  };
  std::size_t cpus = 0;
  for (const auto& core : machine.cores) cpus += core.size();
  std::size_t memory_bytes = 0;
  for (const NumaNode& node : machine.numa_nodes) memory_bytes += node.memory_bytes;
  std::map<std::string, std::size_t> gpus_by_model;
  for (const PciDevice& gpu : machine.gpus) ++gpus_by_model[gpu.name];

  if (!machine.cpu_model.empty()) parts.push_back(machine.cpu_model);
  add(machine.packages.size(), "package");
  // A source without packages does not tell cores from hardware threads either.
  if (!machine.packages.empty()) add(machine.cores.size(), "core");
  if (machine.packages.empty() || cpus != machine.cores.size()) add(cpus, "CPU");
  add(machine.numa_nodes.size(), "NUMA node");
  if (memory_bytes > 0) parts.push_back(format_bytes(memory_bytes));
  for (const auto& [model, count] : gpus_by_model) {
    parts.push_back(model.empty() ? counted(count, "GPU") : fmt::format("{} x {}", count, model));
  }
  add(machine.nics.size(), "NIC");
  return join(parts, ", ");
}

}  // namespace moebench
