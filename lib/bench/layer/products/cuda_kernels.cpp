#include <cublas_v2.h>

#include "base/cast.hpp"
#include "base/cuda/fabric.hpp"
#include "base/cuda/memory.hpp"
#include "base/error.hpp"
#include "bench/layer/products/kernels.hpp"
#include "kernels/cuda/experts.hpp"
#include "kernels/cuda/rows.hpp"
#include "measure/cuda/device.hpp"

namespace moebench {
namespace {

/// cuBLAS is loaded on demand, since it is large and only `layer` needs it.
template <class Function>
class CublasFunction {
 public:
  explicit CublasFunction(const char* name) : name_(name) {
    for (const char* path :
         {MOEBENCH_CUBLAS_FILE, MOEBENCH_CUDA_LIBRARIES "/" MOEBENCH_CUBLAS_FILE}) {
      function_ = reinterpret_cast<Function*>(driver_function(path, name));
      if (function_ != nullptr) return;
    }
    throw RunError("{} could not be loaded; add its folder to LD_LIBRARY_PATH",
                   MOEBENCH_CUBLAS_FILE);
  }

  template <class... Arguments>
  void operator()(Arguments... arguments) const {
    if (const int status = unchecked(arguments...); status != CUBLAS_STATUS_SUCCESS)
      throw RunError("{} failed with status {}", name_, status);
  }
  template <class... Arguments>
  int unchecked(Arguments... arguments) const {
    return function_(arguments...);
  }

 private:
  const char* name_;
  Function* function_ = nullptr;
};

#define MOEBENCH_CUBLAS(function) CublasFunction<decltype(function)>(#function)

/// Spelt out, because the header overloads the name.
using GemmEx = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                              const void*, const void*, cudaDataType, int, const void*,
                              cudaDataType, int, const void*, void*, cudaDataType, int,
                              cublasComputeType_t, cublasGemmAlgo_t);

cudaDataType cuda_type_of(const Matrix& matrix) {
  return matrix.dtype == Dtype::bf16   ? CUDA_R_16BF
         : matrix.dtype == Dtype::fp16 ? CUDA_R_16F
                                       : CUDA_R_32F;
}

class CudaLayerKernels final : public LayerKernels {
 public:
  explicit CudaLayerKernels(CudaDevice& device)
      : device_(device), first_wrong_(device.allocate(sizeof(Index))) {
    cublasHandle_t handle = nullptr;
    MOEBENCH_CUBLAS(cublasCreate_v2)(&handle);
    // Destroying it waits for the GPU, which after a failure may never be idle.
    handle_ = {handle, [destroy = MOEBENCH_CUBLAS(cublasDestroy_v2)](cublasHandle_t made) {
                 if (std::uncaught_exceptions() == 0) destroy.unchecked(made);
               }};
    MOEBENCH_CUBLAS(cublasSetStream_v2)(handle, device.stream());
    // Partial sums in 16 bits would void the checks' error bounds.
    MOEBENCH_CUBLAS(cublasSetMathMode)(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
  }

  std::string library() const override {
    int version = 0;
    MOEBENCH_CUBLAS(cublasGetVersion_v2)(handle_.get(), &version);
    return fmt::format("cuBLAS {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  }
  bool multiplies(Dtype /*dtype*/) const override { return true; }
  /// It only bounds the memory between the products.
  std::size_t tile_rows() const override { return 16384; }

  /// cuBLAS stores columns, so it gets the product of the transposes, b' * a'.
  void multiply(const Product& product) override {
    const auto& [out, a, b, form, fixed_rows] = product;
    const bool accumulated = form == Product::Form::accumulated;
    const float one = 1;
    const float kept = accumulated ? 1 : 0;
    gemm_(handle_.get(), form == Product::Form::by_transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
          accumulated ? CUBLAS_OP_T : CUBLAS_OP_N, narrow<int>(out.columns), narrow<int>(out.rows),
          narrow<int>(accumulated ? a.rows : a.columns), &one, b.data, cuda_type_of(b),
          narrow<int>(b.columns), a.data, cuda_type_of(a), narrow<int>(a.columns), &kept, out.data,
          cuda_type_of(out), narrow<int>(out.columns), CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  }

  void convert(const Matrix& to, const Matrix& from, bool add) override {
    check_cuda(cuda::convert(device_.stream(), to, from, add, device_.sms()), "the convert kernel");
  }
  void decode(const Matrix& to, const std::byte* rows, const MoeShape& shape) override {
    check_cuda(cuda::decode_rows(device_.stream(), to.data, rows, to.rows, shape, device_.sms()),
               "the decode kernel");
  }
  void swiglu(const Matrix& activations, const Matrix& gate_up) override {
    check_cuda(cuda::swiglu(device_.stream(), activations, gate_up, device_.sms()),
               "the SwiGLU kernel");
  }
  void swiglu_gradient(const SwigluGradient& rows) override {
    check_cuda(cuda::swiglu_gradient(device_.stream(), rows, device_.sms()),
               "the SwiGLU gradient kernel");
  }

  void fill(const Matrix& matrix, const Periodic& periodic) override {
    sweep(matrix, periodic, nullptr);
  }

  std::optional<std::size_t> find_wrong(const Matrix& matrix, const Periodic& periodic) override {
    constexpr Index none = ~Index{0};
    Index first = none;
    device_.upload(first_wrong_.get(), std::as_bytes(std::span(&first, 1)));
    sweep(matrix, periodic, reinterpret_cast<Index*>(first_wrong_.get()));
    device_.download(std::as_writable_bytes(std::span(&first, 1)), first_wrong_.get());
    return first == none ? std::nullopt : std::optional<std::size_t>(first);
  }

 private:
  using Index = unsigned long long;

  void sweep(const Matrix& matrix, Periodic periodic, Index* first_wrong) {
    if (matrix.rows == 0) return;
    const auto table = std::as_bytes(std::span(periodic.table, periodic.rows * periodic.columns));
    if (table.size() > table_bytes_) {
      table_bytes_ = 2 * table.size();
      table_ = device_.allocate(table_bytes_);
    }
    device_.upload(table_.get(), table);
    periodic.table = reinterpret_cast<const Periodic::Entry*>(table_.get());
    check_cuda(cuda::sweep_periodic(device_.stream(), matrix, periodic, first_wrong, device_.sms()),
               "the layer's pattern kernel");
    device_.main_queue().synchronize();
  }

  CudaDevice& device_;
  CublasFunction<GemmEx> gemm_{"cublasGemmEx"};
  std::unique_ptr<cublasContext, std::function<void(cublasHandle_t)>> handle_;
  Buffer first_wrong_;
  Buffer table_;
  std::size_t table_bytes_ = 0;
};

}  // namespace

std::unique_ptr<LayerKernels> make_cuda_layer_kernels(CudaDevice& device) {
  return std::make_unique<CudaLayerKernels>(device);
}

}  // namespace moebench
