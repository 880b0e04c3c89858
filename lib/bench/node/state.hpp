#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "record/case.hpp"
#include "topology/machine.hpp"

// What a node says about itself. The names of the readings are those of diagnose/node/state.cpp.
namespace moebench {

struct PartState {
  /// "host", "GPU 3" or "mlx5_0:1".
  std::string part;
  /// Its model, driver and firmware.
  Texts identity;
  /// Those that it offers.
  Facts readings;
  /// Of a GPU.
  std::string bus_id;
};

/// Each GPU that NVML lists. There are none without NVIDIA's driver.
std::vector<PartState> read_gpu_states();
/// The clock, temperature and reasons for throttling of the GPU at that address.
Facts read_gpu_load(const std::string& bus_id);

/// The host, each of its GPUs and each of its RDMA ports. MOEBENCH_SYSFS stands for /sys, for
/// containers that mount it elsewhere.
std::vector<PartState> read_node_state(const Machine& machine);

}  // namespace moebench
