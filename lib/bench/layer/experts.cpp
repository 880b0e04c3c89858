#include "bench/layer/experts.hpp"

#include "base/blocks.hpp"

namespace moebench {

Experts::Memory::Memory(const ExpertsShape& shape, std::size_t tile) {
  const std::size_t hidden = shape.rows.hidden;
  const std::size_t inner = shape.intermediate;
  tile = std::min(tile, shape.most_rows);
  const std::size_t kept = shape.training ? shape.most_rows : tile;
  weights = {{nullptr, shape.count * 2 * inner, hidden, shape.product},
             {nullptr, shape.count * hidden, inner, shape.product}};
  inputs = {nullptr, kept, hidden, shape.product};
  gate_up = {nullptr, kept, 2 * inner};
  activations = {nullptr, tile, inner, shape.product};
  if (!shape.training) return;
  gradients = weights;
  gradients.gate_up.dtype = gradients.down.dtype = Dtype::fp32;
  of_outputs = {nullptr, tile, hidden, shape.product};
  of_activations = {nullptr, tile, inner};
  of_gate_up = {nullptr, tile, 2 * inner, shape.product};
}

std::vector<Matrix*> Experts::Memory::all() {
  return {&weights.gate_up, &weights.down, &gradients.gate_up, &gradients.down, &inputs,
          &gate_up,         &activations,  &of_outputs,        &of_activations, &of_gate_up};
}

Experts::Experts(Device& device, LayerKernels& kernels, const ExpertsShape& shape)
    : kernels_(kernels), shape_(shape), memory_(shape, kernels.tile_rows()) {
  for (Matrix* matrix : memory_.all())
    matrix->data = buffers_.emplace_back(device.allocate(matrix->bytes())).get();
}

double Experts::bytes(const LayerKernels& kernels, const ExpertsShape& shape) {
  Memory memory(shape, kernels.tile_rows());
  // The kernels may keep a tile of outputs in FP32.
  std::size_t total = memory.activations.rows * shape.rows.hidden * sizeof(float);
  for (const Matrix* matrix : memory.all()) total += matrix->bytes();
  return static_cast<double>(total);
}

ExpertWeights Experts::part_of(const ExpertWeights& all, std::size_t expert) const {
  const std::size_t upper = 2 * shape_.intermediate;
  const std::size_t lower = shape_.rows.hidden;
  return {all.gate_up.part(expert * upper, upper), all.down.part(expert * lower, lower)};
}

ExpertWeights Experts::weights(std::size_t expert) const {
  return part_of(memory_.weights, expert);
}
ExpertWeights Experts::gradients(std::size_t expert) const {
  return part_of(memory_.gradients, expert);
}

template <class Visit>
void Experts::for_each_tile(const ExpertRows& rows, const Visit& visit) const {
  std::size_t first = 0;
  for (std::size_t expert = 0; expert < rows.counts.size(); ++expert) {
    // Equal tiles, since a short last one would cost a whole pass over the weights.
    const std::size_t tiles = ceil_div(rows.counts[expert], kernels_.tile_rows());
    for (std::size_t tile = 0; tile < tiles; ++tile) {
      const std::size_t count = Blocks(rows.counts[expert], tiles).size(tile);
      visit(expert, first, count);
      first += count;
    }
  }
}

Matrix Experts::load(const ExpertRows& rows, std::size_t first, const Matrix& room, bool keep) {
  const MoeShape& shape = shape_.rows;
  const Matrix given{const_cast<std::byte*>(rows.rows) + first * shape.dispatch_row_bytes(),
                     room.rows, shape.hidden, shape.dtype};
  if (shape.dtype == shape_.product && !keep) return given;
  shape.casts() ? kernels_.decode(room, given.data, shape) : kernels_.convert(room, given, false);
  return room;
}

Matrix Experts::outputs(const ExpertRows& rows, std::size_t first, std::size_t count) const {
  return Matrix{rows.outputs, 0, shape_.rows.hidden, shape_.rows.value_dtype()}.part(first, count);
}

void Experts::forward(const ExpertRows& rows, const Progress& progress) {
  for_each_tile(rows, [&](std::size_t expert, std::size_t first, std::size_t count) {
    const std::size_t kept = shape_.training ? rows.first + first : 0;
    const Matrix inputs = load(rows, first, memory_.inputs.part(kept, count), shape_.training);
    const Matrix gate_up = memory_.gate_up.part(kept, count);
    const Matrix activations = memory_.activations.part(0, count);
    kernels_.multiply({gate_up, inputs, weights(expert).gate_up});
    progress();
    kernels_.swiglu(activations, gate_up);
    kernels_.multiply({outputs(rows, first, count), activations, weights(expert).down});
    progress();
  });
}

void Experts::backward(const ExpertRows& rows, const Progress& progress) {
  using Form = Product::Form;
  const auto multiply = [&](const Product& product) {
    kernels_.multiply(product);
    progress();
  };
  for_each_tile(rows, [&](std::size_t expert, std::size_t first, std::size_t count) {
    const Matrix of_outputs = load(rows, first, memory_.of_outputs.part(0, count), false);
    SwigluGradient step{.gate_up = memory_.gate_up.part(rows.first + first, count),
                        .incoming = memory_.of_activations.part(0, count),
                        .outgoing = memory_.of_gate_up.part(0, count),
                        .activations = memory_.activations.part(0, count),
                        .topk = shape_.rows.topk};
    if (rows.weights != nullptr) {
      step.weights = rows.weights + first * step.topk;
      step.origins = &rows.origins[first].rank;
    }
    multiply({step.incoming, of_outputs, weights(expert).down, Form::plain});
    kernels_.swiglu_gradient(step);
    multiply({gradients(expert).down, of_outputs, step.activations, Form::accumulated});
    multiply({gradients(expert).gate_up, step.outgoing,
              memory_.inputs.part(rows.first + first, count), Form::accumulated});
    // Last, since it may overwrite the incoming gradients.
    multiply({outputs(rows, first, count), step.outgoing, weights(expert).gate_up, Form::plain});
  });
}

}  // namespace moebench
