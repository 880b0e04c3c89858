#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "base/options.hpp"
#include "base/statistics.hpp"

namespace moebench {

class RunCurves;

/// What good kernels get of a link's nominal rate.
inline constexpr double usual_link_share = 0.8;

/// Nominal figures of one GPU. Links are for each direction, and products are dense. NaN where the
/// hardware lacks something, or where it is not known.
struct Hardware {
  double gpus_per_node = 8;
  double gpus_per_nvlink_domain = 8;
  double nvlink_GBps = no_value;
  double network_GBps = no_value;
  double pcie_GBps = no_value;
  double memory_GBps = no_value;
  double memory_bytes = no_value;
  double bf16_TFLOPS = no_value;
  double fp8_TFLOPS = no_value;
  double fp4_TFLOPS = no_value;
};

/// The machine that times are predicted for.
struct System : Hardware {
  std::string name;
  /// The built-in system whose kernels it runs; empty for a run on unknown hardware.
  std::string base;
  /// The built-in system whose terms serve where it has none.
  std::string relative;
  /// If set, these predict all traffic.
  std::shared_ptr<const RunCurves> curves;

  bool spans_nodes() const { return gpus_per_nvlink_domain > gpus_per_node; }
  /// Whether a rate differs from the base's.
  bool altered() const;
};

/// A built-in system, or null.
const System* find_system(std::string_view name);
/// Null unless the name that CUDA gives a GPU tells the system.
const System* system_of_gpu(std::string_view gpu_name);

/// A built-in system or a JSON file. Throws InputError.
System load_system(const std::string& name_or_path);

/// A line for a run's environment, so that its report needs no file, and the way back.
std::string stored_form(const System& system);
System from_stored_form(const std::string& text);

/// "a100-sxm, h100-sxm, ...".
std::string system_names();
/// For the commands that hold a run against a system.
Option system_option();

}  // namespace moebench
