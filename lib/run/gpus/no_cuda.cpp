#include "run/gpus/gpus.hpp"

namespace moebench {

void set_gpu_variables(const Texts& /*variables*/) {}

std::unique_ptr<Gpus> find_gpus(MpiRanks& /*world*/, MpiRanks& /*hosts*/) { return nullptr; }

}  // namespace moebench
