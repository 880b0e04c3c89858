#include "series/metal/plan.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "base/blocks.hpp"
#include "base/units.hpp"

namespace moebench::metal {
namespace {

using shader::simd_width;

/// Sums that are not compensated count on this bound.
constexpr std::size_t values_per_thread = 32;
constexpr std::size_t longest_piece = largest_group * values_per_thread;
constexpr std::size_t shortest_piece = simd_width * values_per_thread;
constexpr std::size_t shortest_garch_piece = std::size_t{4} * shader::garch_block;

// Enough work in flight for a core to hide the latency of memory and of GARCH's recurrence.
constexpr std::size_t groups_per_core = 8;
constexpr std::size_t threads_per_core = 2048;
constexpr int fewest_cores = 7;

/// The shaders count values in a series, and threads in a grid, in 32 bits, with room to overshoot.
constexpr std::size_t most_counted = INT32_MAX;

/// A count that does not fit gets its plan refused.
unsigned count(std::size_t value) { return static_cast<unsigned>(value); }

template <class Arguments>
std::vector<std::byte> packed(const Arguments& arguments) {
  const auto bytes = std::as_bytes(std::span(&arguments, 1));
  return {bytes.begin(), bytes.end()};
}

shader::Cut cut_into(std::size_t length, std::size_t pieces, std::size_t multiple) {
  const std::size_t piece_length = round_up(ceil_div(length, pieces), multiple);
  return {count(length), count(piece_length), count(ceil_div(length, piece_length))};
}

std::size_t floats_for_group(std::size_t floats) { return round_up(floats * sizeof(float), 16); }

Plan plan_sums(const SeriesProblem& problem, std::size_t cores) {
  const auto [series, length] = problem.shape;
  const std::size_t wanted =
      std::min(ceil_div(cores * groups_per_core, series), length / shortest_piece);
  Plan plan{cut_into(length, std::max(wanted, ceil_div(length, longest_piece)), 4)};
  const bool realized = problem.primitive == Primitive::realized_fused;
  const std::size_t floats = realized ? shader::realized_sums : 2 * shader::regression_sums;
  const std::size_t simds = ceil_div(plan.cut.piece_length, shortest_piece);
  const Grid grid{series * plan.cut.pieces, simds * simd_width, floats_for_group(simds * floats)};
  plan.buffer_bytes[Role::results] = grid.groups * floats * sizeof(float);
  Launch launch{realized ? "realized_pieces" : "regression_pieces",
                grid,
                packed(plan.cut),
                {{Role::receipt}, {Role::input}}};
  if (!realized) launch.buffers.push_back({Role::input, series * length * sizeof(float)});
  launch.buffers.push_back({Role::results});
  plan.launches = {launch};
  return plan;
}

Plan plan_garch(const SeriesProblem& problem, std::size_t cores) {
  const auto [series, length] = problem.shape;
  const std::size_t sets = problem.parameters.size();
  // Each piece reads the carries of all, which should cost no more than its own values.
  const auto affordable = static_cast<std::size_t>(std::sqrt(static_cast<double>(length)));
  const std::size_t pieces = std::min({ceil_div(cores * threads_per_core, series * sets),
                                       ceil_div(length, shortest_garch_piece), affordable});
  Plan plan{cut_into(length, pieces, shader::garch_block)};
  const std::size_t threads = series * plan.cut.pieces * sets;
  constexpr std::size_t group = std::size_t{2} * simd_width;
  const Grid grid{ceil_div(threads, group), group};
  plan.buffer_bytes[Role::sets] = sets * sizeof(shader::GarchSet);
  plan.buffer_bytes[Role::carries] = threads * sizeof(shader::GarchCarry);
  plan.buffer_bytes[Role::results] = threads * sizeof(float);
  Launch launch{"garch_carries",
                grid,
                packed(shader::Sweep{plan.cut, count(sets), count(threads)}),
                {{Role::receipt}, {Role::input}, {Role::sets}, {Role::carries}}};
  plan.launches.push_back(launch);
  launch.kernel = "garch_terms";
  launch.buffers.push_back({Role::results});
  plan.launches.push_back(launch);
  return plan;
}

Plan plan_rolling(const SeriesProblem& problem) {
  const std::size_t outputs = problem.outputs_per_series();
  const bool wide = problem.window >= shader::wide_tile;
  Grid grid{.threads = simd_width};
  std::size_t tiles = ceil_div(outputs, shader::wide_tile);
  if (!wide) {
    const std::size_t threads = ceil_div(outputs, shader::narrow_outputs);
    tiles = ceil_div(threads, largest_group);
    grid.threads = round_up(ceil_div(threads, tiles), simd_width);
    grid.group_bytes = floats_for_group(grid.threads + problem.window / 4);
  }
  grid.groups = problem.shape.series * tiles;
  const shader::Windows windows{count(problem.shape.length), count(problem.window), count(tiles)};
  Plan plan;
  plan.buffer_bytes[Role::results] = problem.windows_count() * sizeof(float);
  plan.launches = {{wide ? "rolling_wide" : "rolling_narrow",
                    grid,
                    packed(windows),
                    {{Role::receipt}, {Role::input}, {Role::results}}}};
  return plan;
}

Plan plan_primitive(const SeriesProblem& problem, std::size_t cores) {
  if (problem.primitive == Primitive::rolling_sumsq) return plan_rolling(problem);
  return problem.primitive == Primitive::garch_nll ? plan_garch(problem, cores)
                                                   : plan_sums(problem, cores);
}

}  // namespace

Plan plan_call(const SeriesProblem& problem, const DeviceInfo& device) {
  const auto refuse = [&](const std::string& why) {
    return InputError("{} at {} is too large for the GPU: {}; use a smaller --shape",
                      name_in(primitive_names, problem.primitive), problem.shape.text(), why);
  };
  if (std::max(problem.shape.series, problem.shape.length) > most_counted)
    throw refuse(fmt::format("the shaders count series and their values to {}", most_counted));
  Plan plan = plan_primitive(problem, std::max(device.gpu_cores.value_or(0), fewest_cores));
  plan.buffer_bytes[Role::receipt] = sizeof(unsigned);
  plan.buffer_bytes[Role::input] = problem.input_count() * sizeof(float);
  const Grid& grid = plan.launches.front().grid;
  if (grid.groups > most_counted / grid.threads)
    throw refuse(fmt::format("it needs more than {} threads", most_counted));
  std::size_t largest = 0;
  for (const auto& [role, bytes] : plan.buffer_bytes) largest = std::max(largest, bytes);
  if (largest > device.max_buffer_bytes) {
    throw refuse(fmt::format("it needs a buffer of {} and the limit is {}", format_bytes(largest),
                             format_bytes(device.max_buffer_bytes)));
  }
  return plan;
}

}  // namespace moebench::metal
