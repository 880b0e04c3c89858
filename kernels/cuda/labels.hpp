#pragma once

#include "base/row_labels.hpp"
#include "kernels/cuda/team.hpp"

namespace moebench::cuda {

cudaError_t write_labels(cudaStream_t stream, const Labelling& labelling, int blocks);
cudaError_t read_labels(cudaStream_t stream, const LabelReading& reading, int blocks);

}  // namespace moebench::cuda
