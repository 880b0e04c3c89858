#include <bit>
#include <cmath>
#include <cstdint>

#include "sim/executor/executor.hpp"

// Last, for its macros.
#include <metal_stdlib>
#undef thread

namespace metal {
namespace {

namespace sim = moebench::sim;

float as_float(std::uint64_t bits) { return std::bit_cast<float>(static_cast<uint>(bits)); }

uint own_lane() { return sim::position().thread % sim::warp_width; }

/// A lane with no such neighbour keeps its own value.
float from_lane(float value, uint lane) {
  const auto values = sim::warp_exchange(std::bit_cast<uint>(value));
  return lane < values.size() ? as_float(values[lane]) : value;
}

float away_from_zero(float value, uint ulps) {
  return std::isnormal(value) ? as_float(std::bit_cast<uint>(value) + ulps) : value;
}

}  // namespace

void threadgroup_barrier(mem_flags flags) {
  // With other flags it orders nothing in threadgroup memory.
  if (flags == mem_flags::mem_threadgroup) sim::group_barrier();
}

/// One after another, the least accurate order that a GPU could choose.
float simd_sum(float value) {
  float sum = 0;
  for (const std::uint64_t bits : sim::warp_exchange(std::bit_cast<uint>(value)))
    sum += as_float(bits);
  return sum;
}

float simd_shuffle_xor(float value, ushort mask) { return from_lane(value, own_lane() ^ mask); }
float simd_shuffle_up(float value, ushort delta) { return from_lane(value, own_lane() - delta); }
float simd_shuffle_down(float value, ushort delta) { return from_lane(value, own_lane() + delta); }

// These are as far off as the language allows, and always in the same direction.

float fast::log2(float value) {
  const float exact = std::log2(value);
  return value >= 0.5F && value <= 2 ? exact + 0x1p-22F : away_from_zero(exact, 2);
}

float fast::divide(float dividend, float divisor) { return away_from_zero(dividend / divisor, 2); }

}  // namespace metal
