#pragma once

namespace moebench {

/// As "0.1.0".
const char* program_version();
/// What built this program, as "GNU 12.2.0".
const char* compiler_version();

}  // namespace moebench
