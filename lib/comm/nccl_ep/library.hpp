#pragma once

#include <nccl_ep.h>

#include <string>
#include <vector>

#include "moebench/types.hpp"

namespace moebench {

/// NCCL EP's functions. The library is loaded on demand, since a program that linked it would not
/// start without a CUDA driver.
struct NcclEp {
  decltype(&ncclEpCreateGroup) create_group = nullptr;
  decltype(&ncclEpGroupDestroy) destroy_group = nullptr;
  decltype(&ncclEpHandleMemSize) handle_bytes = nullptr;
  decltype(&ncclEpInitHandle) init_handle = nullptr;
  decltype(&ncclEpUpdateHandle) update_handle = nullptr;
  decltype(&ncclEpHandleDestroy) destroy_handle = nullptr;
  decltype(&ncclEpDispatch) dispatch = nullptr;
  decltype(&ncclEpCombine) combine = nullptr;
  /// Such as "0.2.0".
  std::string version;
  /// Why none of them may be called; usually empty.
  std::string problem;
};

const NcclEp& nccl_ep();

/// Throws RunError, naming `call`, unless it succeeded.
void check_nccl_ep(ncclResult_t result, const char* call);

/// Of tokens, outputs and sums.
ncclDataType_t nccl_ep_type(const MoeShape& shape);

/// The description of an array in GPU memory, for the length of one call.
class EpTensor {
 public:
  EpTensor(const void* data, ncclDataType_t type, std::vector<std::size_t> sizes);
  EpTensor(const EpTensor&) = delete;
  EpTensor& operator=(const EpTensor&) = delete;
  ~EpTensor() = default;

  ncclEpTensor_t* get() { return &tensor_; }

 private:
  std::vector<std::size_t> sizes_;
  ncclEpTensor_t tensor_ = NCCL_EP_TENSOR_INIT;
};

}  // namespace moebench
