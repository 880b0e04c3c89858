#include <cublas_v2.h>

#include <bit>
#include <cstdint>

#include "base/minifloat.hpp"
#include "sim/cuda/allocations.hpp"
#include "sim/cuda/scheduler.hpp"

// cuBLAS as its manual defines it, on matrices stored by columns.

// NOLINTNEXTLINE(readability-identifier-naming)
struct cublasContext {
  cudaStream_t stream = nullptr;
};

using namespace moebench::sim;

namespace {

struct BlasMatrix {
  const void* data;
  cudaDataType type;
  int leading;
  cublasOperation_t operation = CUBLAS_OP_N;

  std::size_t index(std::size_t row, std::size_t column) const {
    return operation == CUBLAS_OP_N ? column * leading + row : row * leading + column;
  }
  float get(std::size_t row, std::size_t column) const {
    if (type == CUDA_R_32F) return static_cast<const float*>(data)[index(row, column)];
    const std::uint16_t bits = static_cast<const std::uint16_t*>(data)[index(row, column)];
    return type == CUDA_R_16BF ? moebench::from_bf16(bits) : moebench::from_fp16(bits);
  }
  void set(std::size_t row, std::size_t column, float value) const {
    void* to = const_cast<void*>(data);
    if (type == CUDA_R_32F) {
      static_cast<float*>(to)[index(row, column)] = value;
    } else {
      static_cast<std::uint16_t*>(to)[index(row, column)] =
          type == CUDA_R_16BF ? moebench::to_bf16(value) : moebench::to_fp16(value);
    }
  }
  void require_size(int rows, int columns) const {
    require(rows > 0 && columns > 0 && leading >= (operation == CUBLAS_OP_N ? rows : columns),
            cudaErrorInvalidValue, "a size or a leading dimension is too small");
    const std::size_t bytes = (index(rows - 1, columns - 1) + 1) * (type == CUDA_R_32F ? 4 : 2);
    require(find_allocation(data, bytes) != nullptr, cudaErrorInvalidValue,
            "a matrix is not in device memory");
  }
};

cublasStatus_t cublas_call(const char* name, const std::function<void()>& body) {
  return cuda_call(name, body) == cudaSuccess ? CUBLAS_STATUS_SUCCESS
                                              : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // namespace

#pragma GCC visibility push(default)

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  return cublas_call("cublasCreate", [&] { *handle = new cublasContext; });
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetVersion(cublasHandle_t /*handle*/, int* version) {
  *version = CUBLAS_VERSION;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t /*handle*/, cublasMath_t /*mode*/) {
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                            int m, int n, int k, const void* alpha, const void* a,
                            cudaDataType type_a, int lda, const void* b, cudaDataType type_b,
                            int ldb, const void* beta, void* c, cudaDataType type_c, int ldc,
                            cublasComputeType_t compute, cublasGemmAlgo_t /*algorithm*/) {
  return cublas_call(__func__, [&] {
    require(compute == CUBLAS_COMPUTE_32F && type_a == type_b &&
                (type_c == type_a || type_c == CUDA_R_32F),
            cudaErrorInvalidValue, "cuBLAS has no product of these types");
    const BlasMatrix left{a, type_a, lda, op_a}, right{b, type_b, ldb, op_b}, out{c, type_c, ldc};
    left.require_size(m, k);
    right.require_size(k, n);
    out.require_size(m, n);
    const float scale = *static_cast<const float*>(alpha);
    const float kept = *static_cast<const float*>(beta);
    stream_of(handle->stream).submit([=] {
      for (int column = 0; column < n; ++column) {
        for (int row = 0; row < m; ++row) {
          float sum = 0;
          for (int i = 0; i < k; ++i) sum += left.get(row, i) * right.get(i, column);
          out.set(row, column, scale * sum + (kept != 0 ? kept * out.get(row, column) : 0));
        }
      }
    });
  });
}

#pragma GCC visibility pop
