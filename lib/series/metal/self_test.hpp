#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "series/metal/shaders.hpp"

namespace moebench::metal {

/// Runs every kernel on small, odd shapes and hard data. The verdict is one line that starts with
/// "PASSED", with "FAILED" and the first fault, or with "SKIPPED" and the reason.
std::string self_test(Device& device, Loading loading);

/// Starts the verdict if the fault is no wrong value, but shaders or a GPU that do not work.
inline constexpr std::string_view failed_to_run = "FAILED to run: ";

/// Describes a close fit whose residual is wrong, as it is once a compiler has reordered the sums.
std::optional<std::string> lost_compensation(SeriesBackend& backend);

}  // namespace moebench::metal
