#include "bench/layer/dense.hpp"

#include "base/random.hpp"
#include "bench/layer/checker.hpp"

namespace moebench {

DenseShape::DenseShape(double wanted_flops, Dtype product) : dtype(product) {
  // Whole tiles of any library, and no more than it needs to reach its peak.
  constexpr std::size_t tile = 64;
  constexpr std::size_t widest = 4096;
  const auto products = static_cast<std::size_t>(std::min(wanted_flops / 2, 0x1p62));
  width = std::min(widest, round_up(std::lround(std::cbrt(products)), tile));
  const std::size_t all_rows = ceil_div(products, width * width);
  repeats = ceil_div(all_rows, 2 * widest);
  rows = all_rows / repeats;
}

std::array<Matrix, 3> DenseShape::matrices() const {
  return {{{nullptr, rows, width}, {nullptr, rows, width, dtype}, {nullptr, width, width, dtype}}};
}

double DenseShape::bytes() const {
  std::size_t total = 0;
  for (const Matrix& matrix : matrices()) total += matrix.bytes();
  return static_cast<double>(total);
}

DenseProduct::DenseProduct(Device& device, LayerKernels& kernels, const DenseShape& shape)
    : device_(device), kernels_(kernels), shape_(shape), matrices_(shape.matrices()) {
  for (std::size_t i = 0; i < matrices_.size(); ++i) {
    buffers_[i] = device.allocate(matrices_[i].bytes());
    matrices_[i].data = buffers_[i].get();
  }
  // Both operands have this table of small whole numbers, so the sums are exact.
  std::array<Periodic::Entry, row_period * column_period> table{};
  for (Random random(0); Periodic::Entry& entry : table)
    entry.value = static_cast<float>(1 + random.below(8));
  kernels.fill(matrices_[1], {table.data(), row_period, column_period, 1, 3});
  kernels.fill(matrices_[2], {table.data(), row_period, column_period, 2, 3});
  for (std::size_t i = 0; i < expected_.size(); ++i) {
    const Periodic plain{table.data(), row_period, column_period};
    for (std::size_t k = 0; k < shape.width; ++k)
      expected_[i].value += plain.at(i / row_period, k).value * plain.at(i % row_period, k).value;
  }
}

void DenseProduct::run() {
  for (std::size_t i = 0; i < shape_.repeats; ++i)
    kernels_.multiply(
        {.out = matrices_[0], .a = matrices_[1], .b = matrices_[2], .fixed_rows = true});
}

Fault DenseProduct::check() {
  const Matrix& out = matrices_[0];
  Fault fault =
      find_fault(device_, kernels_, out, {expected_.data(), row_period, row_period, 1, 2},
                 [](std::size_t row) { return fmt::format("row {} of the dense product", row); });
  device_.clear({out.data, out.bytes()});
  return fault;
}

}  // namespace moebench
