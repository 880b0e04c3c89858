#include "run/gpus/gpus.hpp"

namespace moebench {

std::unique_ptr<Gpus> find_gpus(MpiRanks& /*world*/, MpiRanks& /*hosts*/) { return nullptr; }

}  // namespace moebench
