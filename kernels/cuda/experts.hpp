#pragma once

#include "base/matrix.hpp"
#include "kernels/cuda/team.hpp"

// The elementwise steps between an expert's matrix products, and the test data of a layer.
namespace moebench::cuda {

cudaError_t convert(cudaStream_t stream, const Matrix& to, const Matrix& from, bool add,
                    int blocks);
cudaError_t swiglu(cudaStream_t stream, const Matrix& activations, const Matrix& gate_up,
                   int blocks);
cudaError_t swiglu_gradient(cudaStream_t stream, const SwigluGradient& rows, int blocks);

/// Writes the matrix if `first_wrong` is null. Otherwise lowers that to the index of each element
/// that is out of bounds.
cudaError_t sweep_periodic(cudaStream_t stream, const Matrix& matrix, const Periodic& periodic,
                           unsigned long long* first_wrong, int blocks);

}  // namespace moebench::cuda
