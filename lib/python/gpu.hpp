#pragma once

#include "comm/api/route.hpp"

// What the module needs of CUDA.
namespace moebench::python {

bool has_cuda();
/// The ordinal of the current device. Without CUDA, this and the next throw Refusal.
int current_gpu();
/// Gives the setup the current device. Collective.
void open_gpu(RouteSetup& setup);

}  // namespace moebench::python
