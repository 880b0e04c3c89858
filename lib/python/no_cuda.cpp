#include "gpu.hpp"

namespace moebench::python {

bool has_cuda() { return false; }

int current_gpu() {
  throw Refusal("this module was built without CUDA; install it again where CUDA and NCCL are");
}

void open_gpu(RouteSetup& /*setup*/) { current_gpu(); }

}  // namespace moebench::python
