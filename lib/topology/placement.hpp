#pragma once

#include <array>
#include <span>
#include <vector>

#include "base/names.hpp"
#include "topology/machine.hpp"

namespace moebench {

enum class Bind { automatic, core, numa, none };

inline constexpr auto bind_names = std::to_array<Name<Bind>>(
    {{Bind::automatic, "auto"}, {Bind::core, "core"}, {Bind::numa, "numa"}, {Bind::none, "none"}});

/// Where one rank runs.
struct CpuBinding {
  std::vector<int> cpus;
  int numa = -1;  ///< -1 if the CPUs span several nodes, or have none.
  int gpu = -1;   ///< A PciDevice::index; -1 on a node without GPUs.
};

struct Placement {
  std::vector<CpuBinding> bindings;
  bool kept_launcher_binding = false;
  /// The bindings cannot give every rank a core to itself, so a waiting rank should yield.
  bool cores_shared = false;
};

/// Binds the ranks of one node. `launched[i]` is the CPU set that local rank i started with, and
/// no binding leaves the union of those, which honours taskset, cgroups and the batch system.
Placement plan_placement(const Machine& machine, Bind bind,
                         std::span<const std::vector<int>> launched);

}  // namespace moebench
