#include "base/version.hpp"

namespace moebench {

const char* program_version() { return MOEBENCH_VERSION; }
const char* compiler_version() { return MOEBENCH_COMPILER; }

}  // namespace moebench
