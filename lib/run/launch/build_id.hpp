#pragma once

#include <string>

namespace moebench {

/// Tells apart two builds of one version: the start of the id that CMake asks the linker for.
/// Copying, stripping or installing a program does not change it.
std::string build_id();

}  // namespace moebench
