#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"

namespace moebench::metal {

/// What a new process waits for before its first result, with the shaders compiled from source.
/// Cold is with kernels that no cache has seen, and warm is the same kernels in another process.
struct Startup {
  std::string library;  ///< The way of loading.
  /// The library and all pipelines.
  double cold_compile_s = 0;
  /// The part of that which went to the pipelines.
  double cold_pipelines_s = 0;
  /// The wall time of a small realized_fused, whose result is checked.
  double cold_first_call_s = 0;
  double warm_compile_s = 0;
  double warm_pipelines_s = 0;
  double warm_first_call_s = 0;
};

/// `program` starts a program that calls run_probe(). Throws RunError if a probe fails.
Startup measure_startup(const std::vector<std::string>& program);

inline constexpr std::string_view probe_word = "--startup-probe";

/// What main() does when its first argument is probe_word. `words` is all of argv.
ExitStatus run_probe(std::span<const std::string> words);

}  // namespace moebench::metal
