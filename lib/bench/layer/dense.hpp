#pragma once

#include <array>

#include "bench/layer/products/kernels.hpp"
#include "measure/trial.hpp"

namespace moebench {

/// The size of a product that is as square as it can be, and so shows a library at its best.
struct DenseShape {
  DenseShape(double wanted_flops, Dtype product);

  double flops() const { return 2 * static_cast<double>(repeats * rows * width * width); }
  /// The result and the two operands, without memory.
  std::array<Matrix, 3> matrices() const;
  double bytes() const;

  Dtype dtype;
  std::size_t width;
  /// A large one is made in several equal parts, to save memory.
  std::size_t repeats;
  std::size_t rows;
};

/// What the experts' rate is held against.
class DenseProduct {
 public:
  DenseProduct(Device& device, LayerKernels& kernels, const DenseShape& shape);

  void run();
  /// It also spoils the result, so that the next check needs a new one.
  Fault check();

 private:
  static constexpr std::size_t row_period = 7;
  static constexpr std::size_t column_period = 11;

  Device& device_;
  LayerKernels& kernels_;
  DenseShape shape_;
  std::array<Matrix, 3> matrices_;
  std::array<Buffer, 3> buffers_;
  std::array<Periodic::Entry, row_period * row_period> expected_{};
};

}  // namespace moebench
