#pragma once

#include "cli/command.hpp"
#include "report/nccl_tests_layout.hpp"

namespace moebench {

/// `coll` in the place of one of nccl-tests' programs. Like those, it leaves out sizes that do not
/// fit in memory, and leaves no files unless given --out.
Command stand_in_command(const NcclTestsSweep& sweep);

}  // namespace moebench
