#pragma once

#include <span>
#include <vector>

#include "bench/layer/products/kernels.hpp"
#include "measure/device/device.hpp"
#include "moebench/moe.hpp"

namespace moebench {

struct ExpertsShape {
  /// Of the rows that arrive.
  MoeShape rows;
  std::size_t count = 0;
  std::size_t intermediate = 0;
  /// Of the weights, and of all that enters a matrix product.
  Dtype product = Dtype::fp32;
  /// Over all micro-batches.
  std::size_t most_rows = 0;
  /// Whether the forward pass keeps what a backward pass needs.
  bool training = false;

  /// Of one row in the forward pass.
  double flops() const { return 6 * static_cast<double>(rows.hidden * intermediate); }
};

/// One expert's, laid out as in PyTorch: the gate's rows and then the up rows, each as long as a
/// token, and a down row for each element of a token.
struct ExpertWeights {
  Matrix gate_up;
  Matrix down;
};

/// Rows in the order of their experts: tokens, or in a backward pass the gradients of outputs.
struct ExpertRows {
  const std::byte* rows = nullptr;
  /// In host memory.
  std::span<const std::int32_t> counts;
  /// They may take the place of the rows.
  std::byte* outputs = nullptr;
  /// The first row's number among those that training keeps.
  std::size_t first = 0;
  /// For a backward pass, as in SwigluGradient.
  float* weights = nullptr;
  const RowOrigin* origins = nullptr;
};

/// The SwiGLU feed-forward blocks of one rank.
class Experts {
 public:
  /// Is called after each matrix product.
  using Progress = std::function<void()>;

  Experts(Device& device, LayerKernels& kernels, const ExpertsShape& shape);
  /// What that allocates.
  static double bytes(const LayerKernels& kernels, const ExpertsShape& shape);

  const ExpertsShape& shape() const { return shape_; }
  ExpertWeights weights(std::size_t expert) const;
  /// In FP32. Each backward pass adds to them.
  ExpertWeights gradients(std::size_t expert) const;

  void forward(const ExpertRows& rows, const Progress& progress);
  /// The rows are in the order of the last forward pass. Its outputs are the weighted gradients of
  /// that pass's rows.
  void backward(const ExpertRows& rows, const Progress& progress);

 private:
  struct Memory {
    Memory(const ExpertsShape& shape, std::size_t tile);
    std::vector<Matrix*> all();

    ExpertWeights weights, gradients;
    /// For a tile, or in training for all rows.
    Matrix inputs, gate_up;
    /// For a tile. The last three are for gradients.
    Matrix activations, of_outputs, of_activations, of_gate_up;
  };

  template <class Visit>
  void for_each_tile(const ExpertRows& rows, const Visit& visit) const;
  /// As many rows from `first` as `room` has, in the products' type. They are in `room` unless they
  /// need neither converting nor keeping.
  Matrix load(const ExpertRows& rows, std::size_t first, const Matrix& room, bool keep);
  Matrix outputs(const ExpertRows& rows, std::size_t first, std::size_t count) const;
  ExpertWeights part_of(const ExpertWeights& all, std::size_t expert) const;

  LayerKernels& kernels_;
  ExpertsShape shape_;
  Memory memory_;
  std::vector<Buffer> buffers_;
};

}  // namespace moebench
