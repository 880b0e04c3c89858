#pragma once

#include <metal_stdlib>

#include "arguments.hpp"

// Safe maths, which the host asks for, forbids reassociation but still allows contraction.
#pragma STDC FP_CONTRACT OFF

// Every kernel stores it, so that no cache can answer for a build with a new one.
#ifndef MOEBENCH_NONCE
#define MOEBENCH_NONCE 0U
#endif

using namespace metal;
using namespace moebench::shader;

inline Pair exact_sum(float a, float b) {
  const float sum = a + b;
  const float from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

inline Pair pair_sum(Pair a, Pair b) {
  const Pair sum = exact_sum(a.hi, b.hi);
  return {sum.hi, sum.lo + (a.lo + b.lo)};
}

inline Pair pair_sum(Pair a, float b) {
  const Pair sum = exact_sum(a.hi, b);
  return {sum.hi, sum.lo + a.lo};
}

inline Pair pair_product(Pair a, Pair b) {
  const float product = a.hi * b.hi;
  return {product, fma(a.lo, b.hi, fma(a.hi, b.lo, fma(a.hi, b.hi, -product)))};
}

inline float rounded(Pair a) { return a.hi + a.lo; }

struct Four {
  float at[4];
};

/// From `first` on, with `filler` for whatever lies at `end` or beyond. Scalar loads, because a
/// series of odd length leaves the next one unaligned; the compiler joins them.
inline Four load_four(device const float* values, uint first, uint end, float filler) {
  if (first + 4 <= end) {
    device const float* from = values + first;
    return {{from[0], from[1], from[2], from[3]}};
  }
  Four four;
  for (uint i = 0; i < 4; ++i) four.at[i] = first + i < end ? values[first + i] : filler;
  return four;
}

/// Values `first` to `end` of the series that starts at `series_start`.
struct Piece {
  ulong series_start;
  uint first;
  uint end;
};

/// `index` counts the pieces of all series.
inline Piece piece_at(constant Cut& cut, uint index) {
  const uint first = index % cut.pieces * cut.piece_length;
  return {ulong(index / cut.pieces) * cut.length, first, min(first + cut.piece_length, cut.length)};
}
