#pragma once

#include <string>
#include <vector>

#include "bench/context.hpp"

namespace moebench {

/// One case of a benchmark, under the name by which `moebench kernel` offers it.
struct KernelPlan {
  Experiment experiment;
  /// The step of a sample that is the kernel.
  std::size_t step = 0;
};

std::vector<std::string> kernel_names();

/// Throws InputError, on all ranks, for an unknown name or if it cannot run. Collective.
KernelPlan plan_kernel(const std::string& name, const Context& context);

}  // namespace moebench
