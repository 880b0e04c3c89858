#include "comm/nccl_ep/library.hpp"

#include <dlfcn.h>

#include "base/error.hpp"

namespace moebench {
namespace {

/// low_latency.cpp reads a table that is no part of the API, and is known for these versions.
constexpr int oldest_nccl_ep = 100;
constexpr int newest_nccl_ep = 299;

NcclEp load_nccl_ep() {
  void* library = RTLD_DEFAULT;
  if (dlsym(library, "ncclEpGetVersion") == nullptr) {
    // Binding every symbol now turns an NCCL that is too old into a message.
    library = dlopen(MOEBENCH_NCCL_EP_FILE, RTLD_NOW);
    if (library == nullptr) {
      return {.problem = fmt::format(
                  "NCCL EP could not be loaded ({}); it needs NCCL 2.29 or later at run time",
                  dlerror())};
    }
  }
  NcclEp ep;
  const auto find = [&]<class Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    if (function == nullptr) ep.problem = fmt::format("NCCL EP lacks {}; install 0.2", name);
  };
  decltype(&ncclEpGetVersion) get_version = nullptr;
  find(get_version, "ncclEpGetVersion");
  find(ep.create_group, "ncclEpCreateGroup");
  find(ep.destroy_group, "ncclEpGroupDestroy");
  find(ep.handle_bytes, "ncclEpHandleMemSize");
  find(ep.init_handle, "ncclEpInitHandle");
  find(ep.update_handle, "ncclEpUpdateHandle");
  find(ep.destroy_handle, "ncclEpHandleDestroy");
  find(ep.dispatch, "ncclEpDispatch");
  find(ep.combine, "ncclEpCombine");
  if (!ep.problem.empty()) return ep;

  int version = 0;
  get_version(&version);
  ep.version = fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  if (version < oldest_nccl_ep || version > newest_nccl_ep)
    ep.problem = fmt::format("moebench does not know NCCL EP {}; install 0.2", ep.version);
  return ep;
}

}  // namespace

const NcclEp& nccl_ep() {
  static const NcclEp ep = load_nccl_ep();
  return ep;
}

void check_nccl_ep(ncclResult_t result, const char* call) {
  if (result == ncclSuccess) return;
  throw RunError(
      "{} failed: {}; NCCL EP prints the cause. It needs NCCL's device API, and to compile its "
      "kernels NCCL_EP_HOME, NCCL_HOME and CUDA_HOME",
      call, ncclGetErrorString(result));
}

ncclDataType_t nccl_ep_type(const MoeShape& shape) {
  const Dtype dtype = shape.value_dtype();
  return dtype == Dtype::fp32 ? ncclFloat32 : dtype == Dtype::fp16 ? ncclFloat16 : ncclBfloat16;
}

EpTensor::EpTensor(const void* data, ncclDataType_t type, std::vector<std::size_t> sizes)
    : sizes_(std::move(sizes)) {
  tensor_.ndim = sizes_.size();
  tensor_.datatype = type;
  tensor_.data = const_cast<void*>(data);
  tensor_.sizes = sizes_.data();
}

}  // namespace moebench
