#include "kernels/series/inputs.hpp"

#include "base/random.hpp"

namespace moebench {
namespace {

/// Bell-shaped with a deviation near 1. Whole numbers keep rounding modes and libm out of it.
float draw(Random& random, std::int32_t sixteenths) {
  const std::uint64_t bits = random.next();
  std::int32_t sum = -2 * 0xffff;
  for (unsigned shift = 0; shift < 64; shift += 16)
    sum += static_cast<std::int32_t>((bits >> shift) & 0xffffU);
  return static_cast<float>(sum * sixteenths) * 0x1p-19F;
}

void fill_series(InputKind kind, Random random, std::span<float> values) {
  constexpr std::size_t regime = 32;
  constexpr std::uint64_t spike_odds = 500;
  std::int32_t volatility = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (i % regime == 0) volatility = 5 + static_cast<std::int32_t>(random.below(20));
    float value = draw(random, volatility);
    if (kind == InputKind::tiny) value *= 0x1p-13F;
    if (kind == InputKind::offset) value += 10000;
    if (kind == InputKind::spikes && (i == 0 || random.below(spike_odds) == 0)) value *= 0x1p20F;
    values[i] = value;
  }
}

}  // namespace

void fill_input(const SeriesProblem& problem, InputKind kind, std::uint64_t seed,
                std::span<float> input) {
  const auto [count, length] = problem.shape;
  for (std::size_t s = 0; s < count; ++s) {
    const std::span<float> x = input.subspan(s * length, length);
    fill_series(kind, Random(seed_from(seed, s, 0)), x);
    if (problem.primitive != Primitive::regression_stats) continue;
    const std::span<float> y = input.subspan((count + s) * length, length);
    fill_series(kind, Random(seed_from(seed, s, 1)), y);
    const float slope = s % 2 == 0 ? 2 : -0.5F;
    for (std::size_t i = 0; i < length; ++i) y[i] += slope * x[i];
  }
}

}  // namespace moebench
