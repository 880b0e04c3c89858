#pragma once

#include <vector>

#include "cli/command.hpp"

namespace moebench {

/// A command for each benchmark.
std::vector<Command> benchmark_commands();

Command report_command();
Command topo_command();
Command plan_command();
[[gnu::weak]] Command kernel_command();
[[gnu::weak]] Command import_command();
[[gnu::weak]] Command compare_command();
[[gnu::weak]] Command ab_command();

}  // namespace moebench
