#pragma once

#include "cli/command.hpp"
#include "report/report.hpp"

namespace moebench {

/// With a reader, it takes --topology.
Command report_command(SwitchesOf (*read_switches)(const std::string& path) = nullptr);

Option topology_option();

}  // namespace moebench
