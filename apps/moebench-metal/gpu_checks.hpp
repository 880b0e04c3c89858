#pragma once

#include <string>

#include "record/case.hpp"
#include "series/metal/device.hpp"

namespace moebench {

/// Times the shaders' start in fresh processes of `program`, then runs the self-test with each way
/// of loading them. It all goes into the record's environment, and a failure also into a case.
void record_gpu_checks(metal::Device& gpu, const std::string& program, RankRecord& record);

}  // namespace moebench
