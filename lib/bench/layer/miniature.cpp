#include "bench/layer/miniature.hpp"

#include <bit>

#include "base/blocks.hpp"
#include "base/random.hpp"

namespace moebench {
namespace {

// Powers of two that keep activations and outputs near 1.
float upper_scale(const ExpertsShape& shape) {
  return 0.5F / static_cast<float>(std::bit_ceil(shape.rows.hidden));
}
float down_scale(const ExpertsShape& shape) {
  return 1 / static_cast<float>(std::bit_ceil(shape.intermediate));
}

template <std::size_t Period>
std::array<double, Period> counts_along(std::size_t length) {
  std::array<double, Period> counts{};
  for (std::size_t i = 0; i < Period; ++i)
    counts[i] = static_cast<double>(Blocks(length, Period).size(i));
  return counts;
}

}  // namespace

Periodic::Entry entry_of(Bounded number) {
  // The entry is itself rounded to FP32, and so is the difference from it.
  return {static_cast<float>(number.value),
          static_cast<float>(number.error + fp32_step * number.largest())};
}

void append_row(std::vector<Periodic::Entry>& table, std::span<const Bounded> row) {
  for (const Bounded number : row) table.push_back(entry_of(number));
}

Miniature::Miniature(const ExpertsShape& shape, std::size_t experts, std::uint64_t seed)
    : shape_(shape),
      hidden_counts_(counts_along<hidden_period>(shape.rows.hidden)),
      inner_counts_(counts_along<inner_period>(shape.intermediate)),
      weights_(experts) {
  constexpr std::array values{-3.F, -2.F, -1.F, 1.F, 2.F, 3.F};
  Random random(seed);
  for (Entries& tables : weights_) {
    for (const Part part : {gate, up, down}) {
      const float scale = part == down ? down_scale(shape) : upper_scale(shape);
      for (Periodic::Entry& entry : tables[part])
        entry = {scale * values[random.below(values.size())], 0};
    }
  }
}

Miniature::Row Miniature::token(std::uint64_t key) const {
  // The largest must give a block's scale as a power of two: FP8 divides by 448, and FP4 by 6.
  const double unit = shape_.rows.dtype == Dtype::fp8 ? 1.75 : 1.5;
  constexpr std::array factors{-4, -2, -1, 1, 2, 4};
  Random random(key);
  Row row;
  for (Bounded& element : row) element = {unit * factors[random.below(factors.size())]};
  return row;
}

Miniature::Row Miniature::output_gradient(std::uint64_t key) const {
  Row row = token(~key);
  // Behind narrow experts the activations' gradients would overflow FP16.
  if (shape_.rows.dtype != Dtype::fp16) return row;
  for (Bounded& element : row)
    element.value *= std::min(1.F, upper_scale(shape_) / down_scale(shape_));
  return row;
}

double Miniature::project(const Entries& tables, Part part, std::size_t inner,
                          const Row& row) const {
  double sum = 0;
  for (std::size_t h = 0; h < hidden_period; ++h) {
    const std::size_t at = part == down ? h * inner_period + inner : inner * hidden_period + h;
    sum += hidden_counts_[h] * row[h].value * tables[part][at].value;
  }
  return sum;
}

Miniature::Row Miniature::forward(std::size_t expert, const Row& token) const {
  const Entries& tables = weights_[expert];
  Inner activations;
  for (std::size_t i = 0; i < inner_period; ++i) {
    const Bounded gated{project(tables, gate, i, token)};
    activations[i] = rounded(
        gated * sigmoid_of(gated.value) * Bounded{project(tables, up, i, token)}, shape_.product);
  }
  Row output;
  for (std::size_t h = 0; h < hidden_period; ++h) {
    BoundedSum sum;
    for (std::size_t i = 0; i < inner_period; ++i)
      sum.add(activations[i], inner_counts_[i] * tables[down][h * inner_period + i].value);
    output[h] = stored(sum.of(shape_.intermediate), shape_.rows.value_dtype());
  }
  return output;
}

Miniature::Gradients Miniature::backward(std::size_t expert, const Row& token, const Row& of_output,
                                         double weight, Tables<BoundedSum>* of_weights) const {
  const Entries& tables = weights_[expert];
  BoundedSum of_weight;
  std::array<BoundedSum, hidden_period> of_token;
  for (std::size_t i = 0; i < inner_period; ++i) {
    const Bounded gated{project(tables, gate, i, token)};
    const Bounded lifted{project(tables, up, i, token)};
    const Bounded incoming{project(tables, down, i, of_output)};
    const Bounded opening = sigmoid_of(gated.value);
    const Bounded silu = gated * opening;
    const Bounded slope = silu * (Bounded{1} + Bounded{-opening.value, opening.error}) + opening;
    const Bounded weighted = incoming * Bounded{weight};
    const Bounded of_gate = rounded(weighted * lifted * slope, shape_.product);
    const Bounded of_up = rounded(weighted * silu, shape_.product);
    of_weight.add(silu * lifted, inner_counts_[i] * incoming.value);
    for (std::size_t h = 0; h < hidden_period; ++h) {
      of_token[h].add(of_gate, inner_counts_[i] * tables[gate][i * hidden_period + h].value);
      of_token[h].add(of_up, inner_counts_[i] * tables[up][i * hidden_period + h].value);
    }
    if (of_weights == nullptr) continue;
    const Bounded activation = rounded(silu * lifted * Bounded{weight}, shape_.product);
    for (std::size_t h = 0; h < hidden_period; ++h) {
      (*of_weights)[gate][i * hidden_period + h].add(of_gate, token[h].value);
      (*of_weights)[up][i * hidden_period + h].add(of_up, token[h].value);
      (*of_weights)[down][h * inner_period + i].add(activation, of_output[h].value);
    }
  }
  Gradients gradients{.weight = of_weight.of(shape_.intermediate)};
  for (std::size_t h = 0; h < hidden_period; ++h)
    gradients.token[h] = stored(of_token[h].of(2 * shape_.intermediate), shape_.rows.value_dtype());
  return gradients;
}

// Each sign meets itself in a product and cancels. The gates have none, as silu() is not odd.
std::array<std::pair<Matrix, Periodic>, 3> Miniature::patterns(const ExpertWeights& matrices,
                                                               const Entries& tables) {
  const std::size_t width = matrices.down.columns;
  return {{{matrices.gate_up.part(0, width),
            {tables[gate].data(), inner_period, hidden_period, 0, hidden_signs}},
           {matrices.gate_up.part(width, width),
            {tables[up].data(), inner_period, hidden_period, inner_signs, hidden_signs}},
           {matrices.down,
            {tables[down].data(), hidden_period, inner_period, hidden_signs, inner_signs}}}};
}

}  // namespace moebench
