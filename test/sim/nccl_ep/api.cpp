#include <cuda.h>
#include <nccl.h>

// The product looks these up by name.
#pragma GCC visibility push(default)
#include <nccl_ep.h>
#pragma GCC visibility pop

#include <algorithm>

#include "sim/cuda/allocations.hpp"
#include "sim/nccl/communicator.hpp"
#include "sim/nccl_ep/kernels.hpp"

// NCCL EP's low-latency mode by expert and its high-throughput mode with flat rows. What the
// library asserts or fails to compile is refused.

using namespace moebench::sim;

// NOLINTBEGIN(readability-identifier-naming)
struct ncclEpGroup {
  ncclComm_t comm = nullptr;
  EpGeometry geometry;
  int handles = 0;
};

struct ncclEpHandle {
  ncclEpGroup* group = nullptr;
  EpGeometry geometry;
  std::byte* blocks = nullptr;
  std::shared_ptr<EpKernels> kernels;
  /// What the last update gave.
  std::optional<EpArrays> routing;
};
// NOLINTEND(readability-identifier-naming)

namespace {

void require_ep(bool condition, const char* reason) {
  require(condition, ncclInvalidArgument, reason);
}

/// Runs the checks in NCCL's frame.
ncclResult_t ep_call(const char* name, const std::function<void()>& checks) {
  return nccl_call(name, [&] {
    checks();
    return driver().injects_failure(name) ? ncclInternalError : ncclSuccess;
  });
}

template <class Struct>
const Struct& initialised(const Struct* given) {
  require_ep(given != nullptr && given->size == sizeof(Struct) && given->magic == NCCL_EP_MAGIC,
             "a struct is missing, or lacks its _INIT macro");
  return *given;
}

template <class T = std::byte>
T* array_of(const ncclEpTensor_t* tensor, ncclDataType_t type,
            std::initializer_list<std::size_t> sizes) {
  require_ep(tensor != nullptr && tensor->magic == NCCL_EP_TENSOR_MAGIC,
             "a tensor is missing, or lacks NCCL_EP_TENSOR_INIT");
  require_ep(tensor->datatype == type, "a tensor has the wrong type");
  require_ep(std::ranges::equal(std::span(tensor->sizes, tensor->ndim), sizes),
             "a tensor has the wrong sizes");
  std::size_t bytes = type == ncclInt64                             ? 8
                      : type == ncclInt32 || type == ncclFloat32    ? 4
                      : type == ncclBfloat16 || type == ncclFloat16 ? 2
                                                                    : 1;
  for (const std::size_t size : sizes) bytes *= size;
  require_ep(bytes == 0 || find_allocation(tensor->data, bytes) != nullptr,
             "a tensor is not in device memory");
  return static_cast<T*>(tensor->data);
}

/// The handle's routing, with the type and width of the rows in `tokens`.
EpArrays arrays_for(const ncclEpHandle& handle, const ncclEpTensor_t* tokens) {
  require_ep(handle.routing.has_value(), "ncclEpUpdateHandle must come first");
  require_ep(tokens != nullptr && tokens->ndim == 2, "the tokens are no matrix");
  EpArrays arrays = handle.routing.value_or(EpArrays());
  arrays.type = tokens->datatype;
  arrays.hidden = tokens->sizes[1];
  require_ep(
      arrays.type == ncclBfloat16 || arrays.type == ncclFloat16 || arrays.type == ncclFloat32,
      "the tokens are not BF16, FP16 or FP32");
  require_ep(arrays.row_bytes() <= handle.geometry.most_row_bytes, "a row is too long");
  require_ep(arrays.row_bytes() % (handle.geometry.low_latency ? 1024 : 16) == 0,
             "the kernels do not compile for this hidden size");
  require_ep(reinterpret_cast<std::uintptr_t>(tokens->data) % 16 == 0, "the tokens are misaligned");
  return arrays;
}

/// Queues `send`, the exchange of the blocks, and `receive`.
template <class Send, class Receive>
ncclResult_t ep_exchange(const ncclEpHandle& handle, const EpArrays& arrays, cudaStream_t stream,
                         Send send, Receive receive) {
  const auto queue = [&](auto kernel) {
    return launch(stream, {}, {}, 0, [=, kernels = handle.kernels] {
             std::invoke(kernel, *kernels, arrays);
           }) == cudaSuccess;
  };
  const std::size_t bytes = handle.geometry.block_bytes();
  const bool queued = queue(send) &&
                      ncclAllGather(handle.blocks + handle.geometry.rank * bytes, handle.blocks,
                                    bytes, ncclUint8, handle.group->comm, stream) == ncclSuccess &&
                      queue(receive);
  return queued ? ncclSuccess : ncclUnhandledCudaError;
}

std::size_t table_bytes(const EpGeometry& geometry, int topk) {
  return geometry.ranks * (1 + geometry.most_tokens * (topk + 1)) * sizeof(std::int32_t);
}

}  // namespace

ncclResult_t ncclEpGetVersion(int* version) {
  *version = NCCL_EP_VERSION_CODE;
  return ncclSuccess;
}

ncclResult_t ncclEpCreateGroup(ncclEpGroup_t* group, ncclComm_t comm,
                               const ncclEpGroupConfig_t* given) {
  return ep_call(__func__, [&] {
    const ncclEpGroupConfig_t& config = initialised(given);
    const NcclRank& self = *ready_rank(comm);
    const EpGeometry geometry{.low_latency = config.algorithm == NCCL_EP_ALGO_LOW_LATENCY,
                              .rank = static_cast<std::size_t>(self.rank),
                              .ranks = static_cast<std::size_t>(self.ranks),
                              .own_experts = config.num_experts / self.ranks,
                              .most_tokens = config.max_dispatch_tokens_per_rank,
                              .most_rows = config.max_recv_tokens_per_rank,
                              .most_row_bytes = config.max_token_bytes};
    const unsigned all_sms = driver().machine.multiprocessors;
    const unsigned sms = config.max_num_sms == NCCL_EP_AUTO ? all_sms : config.max_num_sms;
    require_ep(self.blocking, "the communicator does not block");
    require_ep(geometry.most_tokens > 0, "there is no room for a token");
    require_ep(config.num_experts % self.ranks == 0, "the ranks do not divide the experts");
    require_ep(sms <= all_sms, "the GPU has fewer SMs");
    if (geometry.low_latency) {
      require_ep(sms > 1 && config.num_experts <= 14 * sms, "there are too few SMs");
    } else {
      require_ep(geometry.most_rows >= geometry.most_tokens &&
                     geometry.most_rows <= geometry.ranks * geometry.most_tokens,
                 "the rows to receive do not fit the tokens");
      require_ep(config.num_experts % 4 == 0, "a node's experts are no multiple of 4");
    }
    *group = new ncclEpGroup{comm, geometry};
  });
}

ncclResult_t ncclEpGroupDestroy(ncclEpGroup_t group) {
  return ep_call(__func__, [&] {
    ready_rank(group->comm);
    require_ep(group->handles == 0, "a handle of the group is left");
    delete group;
  });
}

ncclResult_t ncclEpHandleMemSize(ncclEpGroup_t group, ncclEpLayout_t /*layout*/,
                                 const ncclEpHandleConfig_t* /*config*/, std::size_t* bytes,
                                 int topk) {
  return ep_call(__func__, [&] { *bytes = table_bytes(group->geometry, topk); });
}

ncclResult_t ncclEpInitHandle(ncclEpHandle_t* handle, ncclEpGroup_t group, ncclEpLayout_t layout,
                              const ncclEpHandleConfig_t* config, int topk,
                              const ncclEpTensor_t* memory) {
  return ep_call(__func__, [&] {
    EpGeometry geometry = group->geometry;
    require_ep(config == nullptr && layout == (geometry.low_latency ? NCCL_EP_LAYOUT_EXPERT_MAJOR
                                                                    : NCCL_EP_LAYOUT_FLAT),
               "that layout is not simulated");
    require_ep(topk >= 1 && topk <= 32, "top-k is not from 1 to 32");
    geometry.topk = topk;
    auto* table = array_of<std::int32_t>(memory, ncclUint8, {table_bytes(geometry, topk)});
    auto* blocks = static_cast<std::byte*>(
        allocate(Origin::cuda_malloc, geometry.ranks * geometry.block_bytes()));
    *handle = new ncclEpHandle{group, geometry, blocks,
                               std::make_shared<EpKernels>(geometry, blocks, table)};
    ++group->handles;
  });
}

ncclResult_t ncclEpHandleDestroy(ncclEpHandle_t handle) {
  if (std::uncaught_exceptions() == 0) cudaFree(handle->blocks);
  --handle->group->handles;
  delete handle;
  return ncclSuccess;
}

ncclResult_t ncclEpUpdateHandle(ncclEpHandle_t handle, const ncclEpTensor_t* ids,
                                const ncclEpLayoutInfo_t* counters, cudaStream_t /*stream*/) {
  return ep_call(__func__, [&] {
    const EpGeometry& geometry = handle->geometry;
    EpArrays arrays{.tokens = ids->sizes[0]};
    require_ep(arrays.tokens <= geometry.most_tokens, "there are too many tokens");
    arrays.ids = array_of<std::int32_t>(ids, ncclInt32, {arrays.tokens, geometry.topk});
    if (geometry.low_latency) {
      require_ep(counters == nullptr, "the low-latency mode takes no counters here");
    } else {
      arrays.expert_counts = array_of<std::int32_t>(initialised(counters).expert_counters,
                                                    ncclInt32, {geometry.own_experts});
      arrays.row_count = array_of<std::int32_t>(counters->recv_total_counter, ncclInt32, {1});
    }
    handle->routing = arrays;
  });
}

ncclResult_t ncclEpDispatch(ncclEpHandle_t handle, const ncclEpDispatchInputs_t* in,
                            const ncclEpDispatchOutputs_t* out, const ncclEpLayoutInfo_t* info,
                            const ncclEpDispatchConfig_t* config, cudaStream_t stream) {
  EpArrays arrays;
  const ncclResult_t result = ep_call(__func__, [&] {
    const auto [low_latency, rank, ranks, experts, tokens, rows, bytes, topk] = handle->geometry;
    arrays = arrays_for(*handle, initialised(in).tokens);
    arrays.in = array_of(in->tokens, arrays.type, {arrays.tokens, arrays.hidden});
    const bool casts =
        config != nullptr && initialised(config).quant_recipe == NCCL_EP_DISP_QUANT_DS_FP8E3M4;
    require_ep(in->scales == nullptr && (initialised(out).scales != nullptr) == casts,
               "the scales do not fit the recipe");
    require_ep(!casts || (low_latency && arrays.type == ncclBfloat16), "it cannot cast these");
    if (!low_latency) {
      require_ep(initialised(info).recv_topk_idx_kind == NCCL_EP_EXPERT_ID_GLOBAL,
                 "local ids are not simulated");
      arrays.weights = array_of<float>(in->topk_weights, ncclFloat32, {arrays.tokens, topk});
      arrays.out = array_of(out->tokens, arrays.type, {rows, arrays.hidden});
      arrays.out_ids = array_of<std::int64_t>(out->topk_idx, ncclInt64, {rows, topk});
      arrays.out_weights = array_of<float>(out->topk_weights, ncclFloat32, {rows, topk});
      return;
    }
    require_ep(!in->topk_weights && !out->topk_weights && !out->topk_idx,
               "a dispatch by expert takes no weights and gives no ids");
    arrays.expert_counts =
        array_of<std::int32_t>(initialised(info).expert_counters, ncclInt32, {experts});
    arrays.out = array_of(out->tokens, casts ? ncclFloat8e4m3 : arrays.type,
                          {experts, ranks * tokens, arrays.hidden});
    if (!casts) return;
    arrays.out_scales =
        array_of<float>(out->scales, ncclFloat32, {experts, ranks * tokens, arrays.hidden / 128});
  });
  if (result != ncclSuccess) return result;
  return ep_exchange(*handle, arrays, stream, &EpKernels::send_tokens, &EpKernels::receive_tokens);
}

ncclResult_t ncclEpCombine(ncclEpHandle_t handle, const ncclEpCombineInputs_t* in,
                           const ncclEpCombineOutputs_t* out, const ncclEpCombineConfig_t* config,
                           cudaStream_t stream) {
  EpArrays arrays;
  const ncclResult_t result = ep_call(__func__, [&] {
    const auto [low_latency, rank, ranks, experts, tokens, rows, bytes, topk] = handle->geometry;
    require_ep(config == nullptr && !initialised(in).topk_weights && !in->scales,
               "only a plain forward combine is simulated");
    arrays = arrays_for(*handle, initialised(out).tokens);
    arrays.out = array_of(out->tokens, arrays.type, {arrays.tokens, arrays.hidden});
    if (low_latency) {
      arrays.in = array_of(in->tokens, arrays.type, {experts, ranks * tokens, arrays.hidden});
      arrays.weights = array_of<float>(out->topk_weights, ncclFloat32, {arrays.tokens, topk});
    } else {
      arrays.in_rows = in->tokens->sizes[0];
      arrays.in = array_of(in->tokens, arrays.type, {arrays.in_rows, arrays.hidden});
      require_ep(out->topk_weights == nullptr, "a forward combine of flat rows takes no weights");
    }
  });
  if (result != ncclSuccess) return result;
  return ep_exchange(*handle, arrays, stream, &EpKernels::send_outputs, &EpKernels::sum_outputs);
}
