#include "run/gpus/gpus.hpp"

namespace moebench {

void set_gpu_variables(const Texts& /*variables*/) {}

std::unique_ptr<Gpus> find_gpus(MpiRanks& /*world*/, MpiRanks& /*hosts*/) { return nullptr; }

LocalGpus find_local_gpus(int /*ordinal*/, double /*timeout_seconds*/) {
  return {.absence = "this build has no CUDA"};
}

}  // namespace moebench
