#pragma once

#include "base/error.hpp"
#include "base/options.hpp"

namespace moebench {

/// Compares two programs as ab_options() say, and prints each kernel's row when it is known.
ExitStatus run_ab(const Arguments& arguments);

}  // namespace moebench
