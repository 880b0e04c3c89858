#include "common.metal"

// A window is summed from parts that lie wholly inside it. Nothing is ever subtracted, so nothing
// drifts, and a huge value leaves no trace.

inline Four four_squares(device const float* values, uint first, uint end) {
  Four four = load_four(values, first, end, 0.0F);
  for (uint i = 0; i < 4; ++i) four.at[i] *= four.at[i];
  return four;
}

inline float total_of(Four four) { return (four.at[0] + four.at[1]) + (four.at[2] + four.at[3]); }

// A thread's four windows are the end of its own four values, some whole fours, whose sums the
// threadgroup shares, and a few values more.
kernel void rolling_narrow(constant Windows& windows [[buffer(0)]],
                           device uint* receipt [[buffer(1)]],
                           device const float* input [[buffer(2)]],
                           device float* output [[buffer(3)]],
                           threadgroup float* totals [[threadgroup(0)]],
                           uint group [[threadgroup_position_in_grid]],
                           uint threads [[threads_per_threadgroup]],
                           uint me [[thread_index_in_threadgroup]]) {
  if (group == 0 && me == 0) *receipt = MOEBENCH_NONCE;
  const uint length = windows.length;
  const uint window = windows.window;
  const uint count = length - window + 1;
  device const float* values = input + ulong(group / windows.tiles) * length;
  device float* sums = output + ulong(group / windows.tiles) * count;
  const uint tile = group % windows.tiles * threads * narrow_outputs;
  const uint first = tile + narrow_outputs * me;

  if (window < 4) {
    for (uint at = first; at < min(first + narrow_outputs, count); ++at)
      sums[at] = total_of(four_squares(values, at, at + window));
    return;
  }

  const uint fours = window / 4;
  Four own = four_squares(values, first, length);
  totals[me] = total_of(own);
  for (uint i = threads + me; i < threads + fours - 1; i += threads)
    totals[i] = total_of(four_squares(values, tile + 4 * i, length));
  threadgroup_barrier(mem_flags::mem_threadgroup);
  if (first >= count) return;

  float rest = total_of(four_squares(values, first + 4 * fours, first + window));
  for (uint i = 1; i < fours; ++i) rest += totals[me + i];
  for (uint i = 3; i > 0; --i) own.at[i - 1] += own.at[i];
  const Four entering = four_squares(values, first + window, length);
  for (uint i = 0; i < narrow_outputs; ++i) {
    if (first + i < count) sums[first + i] = own.at[i] + rest;
    rest += entering.at[i];
  }
}

// These two shuffle, since simd_prefix_exclusive_sum does not promise never to subtract.

inline float sum_of_lower_lanes(float value, uint lane) {
  for (ushort delta = 1; delta < simd_width; delta *= 2) {
    const float other = simd_shuffle_up(value, delta);
    value += lane >= delta ? other : 0.0F;
  }
  const float lower = simd_shuffle_up(value, 1);
  return lane > 0 ? lower : 0.0F;
}

inline float sum_of_higher_lanes(float value, uint lane) {
  for (ushort delta = 1; delta < simd_width; delta *= 2) {
    const float other = simd_shuffle_down(value, delta);
    value += lane + delta < simd_width ? other : 0.0F;
  }
  const float higher = simd_shuffle_down(value, 1);
  return lane + 1 < simd_width ? higher : 0.0F;
}

// For windows no shorter than a tile, which is one SIMD group's. Each is the end of the tile, a
// middle that all share, and the start of what follows the middle.
kernel void rolling_wide(constant Windows& windows [[buffer(0)]],
                         device uint* receipt [[buffer(1)]],
                         device const float* input [[buffer(2)]],
                         device float* output [[buffer(3)]],
                         uint group [[threadgroup_position_in_grid]],
                         uint lane [[thread_index_in_simdgroup]]) {
  if (group == 0 && lane == 0) *receipt = MOEBENCH_NONCE;
  const uint length = windows.length;
  const uint window = windows.window;
  const uint count = length - window + 1;
  device const float* values = input + ulong(group / windows.tiles) * length;
  device float* sums = output + ulong(group / windows.tiles) * count;
  const uint tile = group % windows.tiles * wide_tile;
  const uint first = tile + wide_outputs * lane;

  Pair middle = {};
  for (uint at = tile + wide_tile + 4 * lane; at < tile + window; at += 4 * simd_width)
    middle = pair_sum(middle, total_of(four_squares(values, at, tile + window)));

  float leaving[wide_outputs];
  float entering[wide_outputs];
  float all_entering = 0.0F;
  for (uint i = 0; i < wide_outputs; ++i) {
    const float next = first + window + i < length ? values[first + window + i] : 0.0F;
    leaving[i] = values[first + i] * values[first + i];
    entering[i] = next * next;
    all_entering += entering[i];
  }
  for (uint i = wide_outputs - 1; i > 0; --i) leaving[i - 1] += leaving[i];

  float rest = simd_sum(rounded(middle));
  rest += sum_of_higher_lanes(leaving[0], lane);
  rest += sum_of_lower_lanes(all_entering, lane);
  for (uint i = 0; i < wide_outputs; ++i) {
    if (first + i < count) sums[first + i] = leaving[i] + rest;
    rest += entering[i];
  }
}
