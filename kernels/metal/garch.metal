#include "common.metal"

// The variance is linear in its own past: k steps turn h into beta^k h plus what they would have
// made of 0, their response. That lets a series be cut into pieces, whose responses a first pass
// finds. It also lets h be restarted from a compensated value every few steps; else its rounding
// errors would grow as 1 / (1 - beta).
//
// Neighbouring threads take different parameter sets, so a SIMD group loads each value once.

inline Pair pair_power(float base, uint exponent) {
  Pair result = {1.0F, 0.0F};
  Pair factor = {base, 0.0F};
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = pair_product(result, factor);
    factor = pair_product(factor, factor);
    factor = exact_sum(factor.hi, factor.lo);
  }
  return result;
}

struct Block {
  float squares;
  float response;
  float terms;  ///< The sum of ln h + e^2 / h.
};

/// The fast logarithm is within 2^-22, absolute, on [0.5, 2] and within 2 ulp elsewhere, and the
/// fast quotient within 2.5 ulp. Where `terms` is unused they are not run.
inline Block garch_steps(device const float* returns, uint count, GarchSet set, float variance) {
  Block block = {};
  float logs = 0.0F;
  for (uint i = 0; i < count; ++i) {
    const float error = returns[i] - set.mu;
    const float square = error * error;
    const float news = fma(set.alpha, square, set.omega);
    logs += fast::log2(variance);
    block.terms += fast::divide(square, variance);
    block.squares += square;
    block.response = fma(set.beta, block.response, news);
    variance = fma(set.beta, variance, news);
  }
  block.terms = fma(logs, M_LN2_F, block.terms);
  return block;
}

/// A constant count lets the compiler unroll the usual case.
inline Block garch_block_at(
    device const float* returns, uint first, uint end, GarchSet set, float variance) {
  if (end - first >= garch_block) return garch_steps(returns + first, garch_block, set, variance);
  return garch_steps(returns + first, end - first, set, variance);
}

// Pieces are whole blocks, but for a series' last, whose response nobody reads.
kernel void garch_carries(constant Sweep& sweep [[buffer(0)]],
                          device uint* receipt [[buffer(1)]],
                          device const float* input [[buffer(2)]],
                          device const GarchSet* sets [[buffer(3)]],
                          device GarchCarry* carries [[buffer(4)]],
                          uint me [[thread_position_in_grid]]) {
  if (me == 0) *receipt = MOEBENCH_NONCE;
  if (me >= sweep.threads) return;
  const Piece piece = piece_at(sweep.cut, me / sweep.sets);
  const GarchSet set = sets[me % sweep.sets];
  const Pair decay = pair_power(set.beta, garch_block);
  Pair squares = {};
  Pair response = {};
  for (uint first = piece.first; first < piece.end; first += garch_block) {
    const Block block = garch_block_at(input + piece.series_start, first, piece.end, set, 1.0F);
    squares = pair_sum(squares, block.squares);
    response = pair_sum(pair_product(decay, response), block.response);
  }
  carries[me] = GarchCarry{rounded(squares), response};
}

/// The variance at the start of a piece. `carries` starts at the series' first piece.
inline Pair variance_before(constant Sweep& sweep,
                            device const GarchCarry* carries,
                            uint piece,
                            GarchSet set) {
  Pair squares = {};
  for (uint i = 0; i < sweep.cut.pieces; ++i)
    squares = pair_sum(squares, carries[i * sweep.sets].squares);
  const float mean = rounded(squares) / float(sweep.cut.length);
  Pair variance = {fma(set.alpha + set.beta, mean, set.omega), 0.0F};
  const Pair decay = pair_power(set.beta, sweep.cut.piece_length);
  for (uint i = 0; i < piece; ++i) {
    const Pair response = carries[i * sweep.sets].response;
    variance = pair_sum(pair_product(decay, variance), response);
  }
  return variance;
}

kernel void garch_terms(constant Sweep& sweep [[buffer(0)]],
                        device uint* receipt [[buffer(1)]],
                        device const float* input [[buffer(2)]],
                        device const GarchSet* sets [[buffer(3)]],
                        device const GarchCarry* carries [[buffer(4)]],
                        device float* partials [[buffer(5)]],
                        uint me [[thread_position_in_grid]]) {
  if (me == 0) *receipt = MOEBENCH_NONCE;
  if (me >= sweep.threads) return;
  const Piece piece = piece_at(sweep.cut, me / sweep.sets);
  const GarchSet set = sets[me % sweep.sets];
  const Pair decay = pair_power(set.beta, garch_block);
  const uint earlier = me / sweep.sets % sweep.cut.pieces;
  Pair variance = variance_before(sweep, carries + (me - earlier * sweep.sets), earlier, set);
  Pair terms = {};
  for (uint first = piece.first; first < piece.end; first += garch_block) {
    const Block block =
        garch_block_at(input + piece.series_start, first, piece.end, set, rounded(variance));
    terms = pair_sum(terms, block.terms);
    variance = pair_sum(pair_product(decay, variance), block.response);
  }
  partials[me] = rounded(terms);
}
