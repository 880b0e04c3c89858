#pragma once

// What the host and the shaders both read, so it is C++14 with 32-bit fields only.

#ifdef __METAL_VERSION__
#define MOEBENCH_SHARED constant constexpr
#else
#define MOEBENCH_SHARED inline constexpr
#endif

namespace moebench {
namespace shader {

MOEBENCH_SHARED unsigned simd_width = 32;
/// GARCH's steps between two compensated updates.
MOEBENCH_SHARED unsigned garch_block = 16;
/// The consecutive windows that one thread sums.
MOEBENCH_SHARED unsigned narrow_outputs = 4;
MOEBENCH_SHARED unsigned wide_outputs = 8;
MOEBENCH_SHARED unsigned wide_tile = simd_width * wide_outputs;

/// Every series is cut alike, and only its last piece may be shorter.
struct Cut {
  unsigned length;
  unsigned piece_length;
  unsigned pieces;
};

/// A thread for each parameter set on each piece.
struct Sweep {
  Cut cut;
  unsigned sets;
  unsigned threads;
};

struct Windows {
  unsigned length;
  unsigned window;
  unsigned tiles;
};

/// The number hi + lo, which has about 46 bits.
struct Pair {
  float hi;
  float lo;
};

/// A piece's sums, in order.
enum RealizedSum : unsigned { sum_adjacent, sum_fourth, sum_down, sum_up, realized_sums };
/// The same, each a Pair, of x and y less their first values in the piece.
enum RegressionSum : unsigned { sum_x, sum_y, sum_xx, sum_xy, sum_yy, regression_sums };

struct GarchSet {
  float mu;
  float omega;
  float alpha;
  float beta;
};

/// What later pieces need to know of one: sum e^2, and its last variance had its first been 0.
struct GarchCarry {
  float squares;
  Pair response;
};

}  // namespace shader
}  // namespace moebench
