#pragma once

#include <string>
#include <string_view>

#include "record/case.hpp"
#include "run/launch/pinning.hpp"

namespace moebench {

/// Tells apart two builds of one version: the start of the id that CMake asks the linker for.
/// Copying, stripping or installing a program does not change it.
std::string build_id();

/// Whether an environment variable is stored in a run. The whole environment never is, since it
/// holds tokens; nor is anything of the chosen families whose name suggests a secret.
bool is_recorded_variable(std::string_view name);

/// As "Open MPI v4.1.4".
std::string mpi_library();
/// The program's version and build id, and the MPI library that it has loaded.
std::string describe_build();

/// This rank's record before it has cases: its host, binding, versions and variables, and on a
/// host's first rank that host's topology.
RankRecord describe_rank(const MpiRanks& world, const Pinning& pinning);

}  // namespace moebench
