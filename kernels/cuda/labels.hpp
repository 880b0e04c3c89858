#pragma once

#include "base/row_labels.hpp"
#include "base/row_picking.hpp"
#include "kernels/cuda/team.hpp"

namespace moebench::cuda {

cudaError_t write_labels(cudaStream_t stream, const Labelling& labelling, int blocks);
cudaError_t read_labels(cudaStream_t stream, const LabelReading& reading, int blocks);

cudaError_t pack_records(cudaStream_t stream, const Picking& picking, int blocks);
cudaError_t unpack_records(cudaStream_t stream, const Picking& picking, int blocks);
/// If there is a culprit, it picks no rows and writes `refusal`, which is mapped host memory.
cudaError_t pick_rows(cudaStream_t stream, const Picking& picking, FailureWord* refusal,
                      int blocks);

}  // namespace moebench::cuda
