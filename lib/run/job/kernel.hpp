#pragma once

#include "cli/command.hpp"

namespace moebench {

/// The command that times one kernel on all ranks for `ab`. It makes no run folder.
Command kernel_command();

}  // namespace moebench
