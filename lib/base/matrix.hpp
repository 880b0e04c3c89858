#pragma once

#include <cstddef>
#include <cstdint>

#include "base/pattern.hpp"

// What the experts' kernels work on, in the host's or a GPU's memory.

namespace moebench {

/// Rows of bf16, fp16 or fp32 with no gaps between them.
struct Matrix {
  std::byte* data = nullptr;
  std::size_t rows = 0;
  std::size_t columns = 0;
  Dtype dtype = Dtype::fp32;

  constexpr std::size_t bytes() const { return rows * columns * size_of(dtype); }
  constexpr std::byte* row(std::size_t index) const {
    return data + index * columns * size_of(dtype);
  }
  constexpr Matrix part(std::size_t first, std::size_t count) const {
    return {row(first), count, columns, dtype};
  }
};

/// The sign of a row or column of a Periodic. A key of 0 negates nothing.
constexpr float sign_at(std::uint32_t key, std::size_t index) {
  return key != 0 && (pattern_word(key, static_cast<std::uint32_t>(index)) & 1U) != 0 ? -1.F : 1.F;
}

/// A small table repeated over a matrix, with some rows and columns negated.
struct Periodic {
  struct Entry {
    float value;
    /// How far a checked element may be from the value.
    float error;
  };
  const Entry* table = nullptr;
  std::size_t rows = 1;
  std::size_t columns = 1;
  std::uint32_t row_key = 0;
  std::uint32_t column_key = 0;

  constexpr Entry at(std::size_t row, std::size_t column) const {
    const Entry entry = table[row % rows * columns + column % columns];
    return {entry.value * sign_at(row_key, row) * sign_at(column_key, column), entry.error};
  }
};

/// The backward pass of SwiGLU and of the gate's weight, for some rows of one expert.
struct SwigluGradient {
  /// FP32. Each row has the gate's product and then the up product, as the forward pass left them.
  Matrix gate_up;
  /// FP32. The gradient of the activations, not yet weighted.
  Matrix incoming;
  /// Results: the gradient of `gate_up`, and the activations, both times the row's weight.
  Matrix outgoing;
  Matrix activations;
  /// Top-k for each row: its token's weights, which become zeros and this row's weight's gradient.
  /// If null, the weight is 1.
  float* weights = nullptr;
  std::size_t topk = 0;
  /// Two words for each row, as in RowOrigin.
  const std::int32_t* origins = nullptr;

  constexpr std::size_t slot_of(std::size_t row) const { return origins[2 * row + 1] % topk; }
};

}  // namespace moebench
