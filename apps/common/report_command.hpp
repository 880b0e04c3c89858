#pragma once

#include "cli/command.hpp"

namespace moebench {

Command report_command();

}  // namespace moebench
