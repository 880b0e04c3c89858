#pragma once

#include "report/report.hpp"

namespace moebench {

/// From Slurm's topology.conf. Throws InputError.
SwitchesOf read_switches(const std::string& path);

}  // namespace moebench
