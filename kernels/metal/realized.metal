#include "common.metal"

// A threadgroup for each piece. No term is negative and no thread adds more than 32 of them, so
// plain sums lose nothing that matters.
kernel void realized_pieces(constant Cut& cut [[buffer(0)]],
                            device uint* receipt [[buffer(1)]],
                            device const float* input [[buffer(2)]],
                            device float* partials [[buffer(3)]],
                            threadgroup float* meeting [[threadgroup(0)]],
                            uint group [[threadgroup_position_in_grid]],
                            uint simds [[simdgroups_per_threadgroup]],
                            uint simd [[simdgroup_index_in_threadgroup]],
                            uint lane [[thread_index_in_simdgroup]]) {
  const uint me = simd * simd_width + lane;
  if (group == 0 && me == 0) *receipt = MOEBENCH_NONCE;
  const Piece piece = piece_at(cut, group);
  device const float* returns = input + piece.series_start;

  float sums[realized_sums] = {};
  for (uint first = piece.first + 4 * me; first < piece.end; first += 4 * simds * simd_width) {
    const Four four = load_four(returns, first, piece.end, 0.0F);
    float previous = first > 0 ? returns[first - 1] : 0.0F;
    for (uint i = 0; i < 4; ++i) {
      const float r = four.at[i];
      const float square = r * r;
      sums[sum_adjacent] = fma(fabs(r), fabs(previous), sums[sum_adjacent]);
      sums[sum_fourth] = fma(square, square, sums[sum_fourth]);
      sums[sum_down] += r < 0.0F ? square : 0.0F;
      sums[sum_up] += r < 0.0F ? 0.0F : square;
      previous = r;
    }
  }

  for (uint k = 0; k < realized_sums; ++k) {
    const float sum = simd_sum(sums[k]);
    if (lane == 0) meeting[simd * realized_sums + k] = sum;
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);
  if (me >= realized_sums) return;
  float total = 0.0F;
  for (uint other = 0; other < simds; ++other) total += meeting[other * realized_sums + me];
  partials[ulong(group) * realized_sums + me] = total;
}
