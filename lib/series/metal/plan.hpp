#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "kernels/metal/arguments.hpp"
#include "kernels/series/problem.hpp"
#include "series/metal/device.hpp"

namespace moebench::metal {

enum class Kernel {
  realized,
  regression,
  garch_carries,
  garch_terms,
  rolling_narrow,
  rolling_wide
};

inline constexpr auto kernel_names =
    std::to_array<Name<Kernel>>({{Kernel::realized, "realized_pieces"},
                                 {Kernel::regression, "regression_pieces"},
                                 {Kernel::garch_carries, "garch_carries"},
                                 {Kernel::garch_terms, "garch_terms"},
                                 {Kernel::rolling_narrow, "rolling_narrow"},
                                 {Kernel::rolling_wide, "rolling_wide"}});

inline constexpr std::size_t largest_group = 256;

/// The buffers of a call.
enum class Role { receipt, input, sets, carries, results };
inline constexpr std::size_t role_count = 5;

struct Launch {
  struct Argument {
    unsigned index;
    Role role;
    std::size_t offset_bytes = 0;
  };

  Kernel kernel;
  Grid grid;
  std::vector<std::byte> arguments;
  std::vector<Argument> buffers;
};

struct Plan {
  /// `results` holds sums for each of these pieces, or else the finished windows.
  shader::Cut cut{};
  /// By role; 0 for a buffer that is not needed.
  std::array<std::size_t, role_count> buffer_bytes{};
  std::vector<Launch> launches;

  std::size_t& bytes_of(Role role) { return buffer_bytes.at(static_cast<std::size_t>(role)); }
};

/// Throws InputError if the problem is too large for the device.
Plan plan_call(const SeriesProblem& problem, const DeviceInfo& device);

}  // namespace moebench::metal
