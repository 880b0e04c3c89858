#pragma once

#include "cli/command.hpp"
#include "nccl_tests_flags.hpp"

namespace moebench {

/// `coll`, which prints what its --format asks for.
Command coll_command();

/// `coll` in the place of one of nccl-tests' programs. Like those, it leaves out sizes that do not
/// fit in memory, and leaves no files unless given --out.
Command stand_in_command(const NcclTestsSweep& sweep);

}  // namespace moebench
