#pragma once

#include "record/case.hpp"
#include "series/metal/shaders.hpp"

// What a run finds out about the GPU before it times it.
namespace moebench::metal {

/// Runs every kernel on small, odd shapes and hard data. The verdict is one line that starts with
/// "PASSED", with "FAILED" and the first fault, or with "SKIPPED" and the reason.
std::string self_test(Device& device, Loading loading);

/// Starts the verdict if the fault is no wrong value, but shaders or a GPU that do not work.
inline constexpr std::string_view failed_to_run = "FAILED to run: ";

/// What a new process waits for before its first result, with the shaders compiled from source, as
/// a run's `library`, `cold_` and `warm_` keys. Cold is with kernels that no cache has seen, and
/// warm is the same in another process: Metal's cache has no supported switch, and is never
/// deleted. `program` starts a program that calls run_probe(). Throws RunError if a probe fails.
Texts measure_startup(std::vector<std::string> program);

inline constexpr std::string_view probe_word = "--startup-probe";

/// What main() does when its first argument is probe_word. `words` is all of argv.
ExitStatus run_probe(std::span<const std::string> words);

}  // namespace moebench::metal
