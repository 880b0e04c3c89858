#include "comm/cuda/device.hpp"
#include "gpu.hpp"

namespace moebench::python {

bool has_cuda() { return true; }

int current_gpu() {
  int ordinal = 0;
  check_cuda(cudaGetDevice(&ordinal), "cudaGetDevice");
  return ordinal;
}

void open_gpu(RouteSetup& setup) { comm::CudaDevice::open(setup); }

}  // namespace moebench::python
