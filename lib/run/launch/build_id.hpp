#pragma once

#include <string>

namespace moebench {

/// Tells apart two builds of one version: the linker's build id, or else a hash of the program's
/// code. Copying, stripping or installing a program does not change it.
std::string build_id();

}  // namespace moebench
