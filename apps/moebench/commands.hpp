#pragma once

#include "cli/command.hpp"

namespace moebench {

Command topo_command();
Command plan_command();
Command import_command();
Command compare_command();
Command ab_command();

}  // namespace moebench
