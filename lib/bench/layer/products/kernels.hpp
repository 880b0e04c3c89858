#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/matrix.hpp"

namespace moebench {

/// out = a * b, summed in FP32. `a` and `b` have one type, and `out` that or FP32, unless they are
/// FP32 themselves. No dimension is 0.
struct Product {
  enum class Form {
    /// `b` is transposed, as a layer's weights are in the forward pass.
    by_transposed,
    plain,
    /// `a` is transposed, and the result is added to an FP32 `out`: a gradient of weights.
    accumulated
  };
  Matrix out;
  Matrix a;
  Matrix b;
  Form form = Form::by_transposed;
  /// Whether `a` will always have this many rows, so that the library may compile for them.
  bool fixed_rows = false;
};

/// What a device computes a layer with. Work goes to its main queue.
class LayerKernels {
 public:
  virtual ~LayerKernels() = default;

  /// The name and version of the library that multiplies.
  virtual std::string library() const = 0;
  /// Whether that has products of this type in hardware. It always has FP32.
  virtual bool multiplies(Dtype dtype) const = 0;
  /// The most rows to take through an expert at once.
  virtual std::size_t tile_rows() const = 0;

  virtual void multiply(const Product& product) = 0;
  virtual void convert(const Matrix& to, const Matrix& from, bool add) = 0;
  /// Dispatched rows of a shape that casts.
  virtual void decode(const Matrix& to, const std::byte* rows, const MoeShape& shape) = 0;
  /// Each row of `gate_up` is in FP32, with the gates first.
  virtual void swiglu(const Matrix& activations, const Matrix& gate_up) = 0;
  virtual void swiglu_gradient(const SwigluGradient& rows) = 0;

  // The table is host memory, and these two have finished when they return.
  virtual void fill(const Matrix& matrix, const Periodic& periodic) = 0;
  /// The index of the first element that is out of bounds.
  virtual std::optional<std::size_t> find_wrong(const Matrix& matrix, const Periodic& periodic) = 0;
};

class CudaDevice;

// These throw RunError if their library cannot be loaded.

/// `on_thread_start` is as in CommOptions.
std::unique_ptr<LayerKernels> make_host_layer_kernels(
    int threads, const std::function<void(int)>& on_thread_start);
std::unique_ptr<LayerKernels> make_cuda_layer_kernels(CudaDevice& device);

}  // namespace moebench
