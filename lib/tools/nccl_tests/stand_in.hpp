#pragma once

#include "cli/command.hpp"
#include "tools/nccl_tests/flags.hpp"

namespace moebench {

/// `coll` in the place of one of nccl-tests' programs. Like those, it leaves out sizes that do not
/// fit in memory, and leaves no files unless given --out. The log that it prints is meant for the
/// parsers of SuperBench, NVIDIA CloudAI, PerfKitBenchmarker, Google's cluster health scanner and
/// Azure's node health checks.
Command stand_in_command(const NcclTestsCall& call);

}  // namespace moebench
