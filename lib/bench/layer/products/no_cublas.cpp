#include "base/error.hpp"
#include "bench/layer/products/kernels.hpp"

namespace moebench {

std::unique_ptr<LayerKernels> make_cuda_layer_kernels(CudaDevice& /*device*/) {
  throw RunError("this build has no cuBLAS; add it to the CUDA toolkit and build again");
}

}  // namespace moebench
