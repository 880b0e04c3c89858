#include "gpu/gpus.hpp"

namespace moebench {

std::unique_ptr<Gpus> find_cuda_gpus(const std::vector<BackendKind>& /*wanted*/,
                                     const GpuSettings& /*settings*/, MpiRanks& /*world*/) {
  return no_gpus(
      "this moebench was built without CUDA; build it where CUDA and NCCL are installed");
}

}  // namespace moebench
