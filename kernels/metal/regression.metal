#include "common.metal"

/// simd_sum would round away the low parts.
inline Pair simd_pair_sum(Pair sum) {
  for (ushort mask = 1; mask < simd_width; mask *= 2) {
    const Pair other = {simd_shuffle_xor(sum.hi, mask), simd_shuffle_xor(sum.lo, mask)};
    sum = pair_sum(sum, other);
  }
  return sum;
}

// A threadgroup for each piece. Measuring from the piece's first point removes any offset. All is
// kept in pairs, because the residual of a close fit is a small difference of these sums.
kernel void regression_pieces(constant Cut& cut [[buffer(0)]],
                              device uint* receipt [[buffer(1)]],
                              device const float* all_x [[buffer(2)]],
                              device const float* all_y [[buffer(3)]],
                              device Pair* partials [[buffer(4)]],
                              threadgroup float* meeting [[threadgroup(0)]],
                              uint group [[threadgroup_position_in_grid]],
                              uint simds [[simdgroups_per_threadgroup]],
                              uint simd [[simdgroup_index_in_threadgroup]],
                              uint lane [[thread_index_in_simdgroup]]) {
  const uint me = simd * simd_width + lane;
  if (group == 0 && me == 0) *receipt = MOEBENCH_NONCE;
  const Piece piece = piece_at(cut, group);
  device const float* x = all_x + piece.series_start;
  device const float* y = all_y + piece.series_start;
  const float origin_x = x[piece.first];
  const float origin_y = y[piece.first];

  Pair sums[regression_sums] = {};
  for (uint first = piece.first + 4 * me; first < piece.end; first += 4 * simds * simd_width) {
    const Four xs = load_four(x, first, piece.end, origin_x);
    const Four ys = load_four(y, first, piece.end, origin_y);
    for (uint i = 0; i < 4; ++i) {
      const Pair dx = exact_sum(xs.at[i], -origin_x);
      const Pair dy = exact_sum(ys.at[i], -origin_y);
      sums[sum_x] = pair_sum(sums[sum_x], dx);
      sums[sum_y] = pair_sum(sums[sum_y], dy);
      sums[sum_xx] = pair_sum(sums[sum_xx], pair_product(dx, dx));
      sums[sum_xy] = pair_sum(sums[sum_xy], pair_product(dx, dy));
      sums[sum_yy] = pair_sum(sums[sum_yy], pair_product(dy, dy));
    }
  }

  for (uint k = 0; k < regression_sums; ++k) {
    const Pair sum = simd_pair_sum(sums[k]);
    if (lane == 0) {
      meeting[2 * (simd * regression_sums + k)] = sum.hi;
      meeting[2 * (simd * regression_sums + k) + 1] = sum.lo;
    }
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);
  if (me >= regression_sums) return;
  Pair total = {};
  for (uint other = 0; other < simds; ++other) {
    const uint place = 2 * (other * regression_sums + me);
    total = pair_sum(total, Pair{meeting[place], meeting[place + 1]});
  }
  partials[ulong(group) * regression_sums + me] = total;
}
