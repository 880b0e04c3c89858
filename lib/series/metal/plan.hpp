#pragma once

#include <array>
#include <map>
#include <string_view>
#include <vector>

#include "kernels/metal/arguments.hpp"
#include "kernels/series/problem.hpp"
#include "series/metal/device.hpp"

namespace moebench::metal {

inline constexpr auto kernel_names =
    std::to_array<std::string_view>({"realized_pieces", "regression_pieces", "garch_carries",
                                     "garch_terms", "rolling_narrow", "rolling_wide"});

inline constexpr std::size_t largest_group = 256;

/// The buffers of a call. Every kernel writes its nonce to the receipt, which shows that it ran.
enum class Role { receipt, input, sets, carries, results };

struct Launch {
  struct Argument {
    Role role;
    std::size_t offset_bytes = 0;
  };

  std::string_view kernel;
  Grid grid;
  std::vector<std::byte> arguments;
  /// From [[buffer(1)]] on.
  std::vector<Argument> buffers;
};

struct Plan {
  /// `results` holds sums for each of these pieces, or else the finished windows.
  shader::Cut cut{};
  std::map<Role, std::size_t> buffer_bytes;
  std::vector<Launch> launches;
};

/// Cuts series into pieces if they are too few to occupy every core, or too long for a threadgroup.
/// The GPU has only FP32's range, so a series' largest value should lie between 1e-15 and 1e15, and
/// for realized_fused, which takes fourth powers, between 1e-8 and 1e8.
/// Throws InputError if the problem is too large for the device.
Plan plan_call(const SeriesProblem& problem, const DeviceInfo& device);

/// Turns the sums that the GPU left for each piece into each series' statistics, in the FP64 that
/// the GPU lacks.
void merge_pieces(const SeriesProblem& problem, const shader::Cut& cut,
                  std::span<const float> input, std::span<const float> partials,
                  std::span<double> statistics);

}  // namespace moebench::metal
