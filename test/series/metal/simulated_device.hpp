#pragma once

#include <memory>
#include <string>

#include "series/metal/device.hpp"

namespace moebench::metal {

enum class Defect { none, no_metallib, bad_metallib, wrong_result, device_error, idle, wide_simd };

struct Simulation {
  int gpu_cores = 8;
  Defect defect = Defect::none;
  /// Stands for the metallib, if not empty. Only its kernels' names and attributes count.
  std::string precompiled_source;
};

/// Runs the shaders on the CPU. find_device() gives one with the defect that
/// MOEBENCH_SIM_METAL_DEFECT names.
std::unique_ptr<Device> simulated_device(const Simulation& simulation = {});

}  // namespace moebench::metal
