#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/marks.hpp"

namespace moebench {

inline constexpr const char* warm_variable = "BENCH_WARM_MS";
/// A program whose device is simulated says this on stderr, and `ab` marks its tables.
inline constexpr const char* simulated_mark = all_marks[0].label;

/// A kernel, as a program offers it to `moebench ab`.
struct ServedKernel {
  /// Calls it once and returns a checksum of what it made.
  std::function<std::uint64_t()> checksum;
  /// Calls it again and returns the milliseconds that the call took.
  std::function<double()> timed_call;
  /// For several processes, which must leave the warm-up together: whether all of them say yes.
  std::function<bool(bool)> agree = [](bool yes) { return yes; };
};

/// $BENCH_WARM_MS, or 0 if it is unset or empty. Throws InputError if it is no such time.
double warm_ms_from_environment();

/// The checksum call, more calls for `warm_ms`, and 5 timed ones. Returns the line to print.
std::string serve_kernel(std::string_view name, const ServedKernel& kernel,
                         double warm_ms = warm_ms_from_environment());

/// The milliseconds that `work` takes by the host's clock.
double time_ms(const std::function<void()>& work);

/// Of bytes and their order. Pass one result as `before` to go on with another buffer.
std::uint64_t checksum_of(std::span<const std::byte> bytes, std::uint64_t before = 0);

/// What a program says of a kernel.
struct KernelLine {
  std::string name;
  double best_ms = 0;
  std::string checksum;
};

/// Nothing if the line is not the protocol's. A launcher's tag before it and colour are allowed.
std::optional<KernelLine> parse_kernel_line(std::string_view line);

}  // namespace moebench
