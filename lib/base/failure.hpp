#pragma once

#include <exception>
#include <functional>
#include <string>

#include "base/error.hpp"

namespace moebench {

/// The failure in the user's words.
std::string describe_failure(const std::exception& failure);

/// Prints the one line that a failure gets, and returns its exit status.
ExitStatus print_failure(const std::exception& failure, const std::string& where = "");

/// The status of `action`, or of the failure that it throws, which is printed.
ExitStatus guarded(const std::function<ExitStatus()>& action);

}  // namespace moebench
