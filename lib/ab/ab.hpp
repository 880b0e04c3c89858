#pragma once

#include "core/error.hpp"
#include "core/options.hpp"

namespace moebench {

/// Compares two programs as ab_options() say, and prints each kernel's row when it is known.
ExitStatus run_ab(const Arguments& arguments);

}  // namespace moebench
