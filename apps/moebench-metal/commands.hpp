#pragma once

#include <string>

#include "cli/command.hpp"

namespace moebench {

/// `program` is how this program was started, so that it can start itself again.
Command run_command(const std::string& program);
Command eval_command();
Command series_kernel_command();

}  // namespace moebench
