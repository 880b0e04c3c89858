#include "comm/nccl_ep/slot.hpp"

#include <set>

#include "base/cast.hpp"

namespace moebench {
namespace {

void require_vector_alignment(const void* data, const char* what) {
  if (reinterpret_cast<std::uintptr_t>(data) % 16 == 0) return;
  throw std::invalid_argument(fmt::format("NCCL EP needs the {} aligned to 16 bytes", what));
}

}  // namespace

void NcclEpSlot::tune(const MoeSlot& first) {
  group_ = &first == this ? std::make_shared<NcclEpGroup>(route_, room_, group_config())
                          : static_cast<const NcclEpSlot&>(first).group_;
  group_->add(*this);
  const ncclEpLayout_t layout =
      room_.layout == MoeLayout::rank ? NCCL_EP_LAYOUT_FLAT : NCCL_EP_LAYOUT_EXPERT_MAJOR;
  const int topk = narrow<int>(shape_.topk);
  std::size_t bytes = 0;
  check_nccl_ep(nccl_ep().handle_bytes(group_->handle(), layout, nullptr, &bytes, topk),
                "ncclEpHandleMemSize");
  handle_memory_ = device_.allocate(bytes);
  EpTensor memory(handle_memory_.get(), ncclUint8, {bytes});
  ncclEpHandle_t handle = nullptr;
  check_nccl_ep(
      nccl_ep().init_handle(&handle, group_->handle(), layout, nullptr, topk, memory.get()),
      "ncclEpInitHandle");
  handle_ = {handle, nccl_ep().destroy_handle};
  // It clears its buffers on the default stream, and no rank may write to them before that is done.
  device_.wait(nullptr);
  route_.ranks().barrier();
}

void NcclEpSlot::start_dispatch(const MoeTokens& tokens, Stream stream, bool /*split*/) {
  require_vector_alignment(tokens.rows, "tokens");
  caller_converts_ = group_->admit(tokens, stream);
  tokens_ = tokens;
  stream_ = stream;
  dispatch();
  step_ = Step::dispatched;
}

void NcclEpSlot::finish_dispatch(Stream stream) {
  stream_ = stream;
  if (!caller_converts_) convert_rows();
}

void NcclEpSlot::convert_rows() {
  show_rows();
  wait();
  step_ = Step::rows_shown;
}

void NcclEpSlot::convert_outputs(const std::byte* outputs) {
  if (step_ == Step::dispatched)
    throw std::invalid_argument("after before_dispatch(), the rows need after_dispatch()");
  take_outputs(outputs);
  wait();
  step_ = Step::outputs_taken;
}

void NcclEpSlot::start_combine(const std::byte* outputs, std::byte* sums, Stream stream,
                               bool /*split*/) {
  require_vector_alignment(sums, "sums");
  stream_ = stream;
  if (step_ != Step::outputs_taken) convert_outputs(outputs);
  combine(sums);
  step_ = Step::combined;
}

void NcclEpSlot::call_update(const ncclEpLayoutInfo_t* counters) const {
  EpTensor ids(tokens_.ids, ncclInt32, {tokens_.count, shape_.topk});
  check_nccl_ep(nccl_ep().update_handle(handle_.get(), ids.get(), counters, stream_),
                "ncclEpUpdateHandle");
}

void NcclEpSlot::call_dispatch(const ncclEpDispatchInputs_t& in, const ncclEpDispatchOutputs_t& out,
                               const ncclEpLayoutInfo_t& layout, ncclEpDispQuant_t cast) const {
  ncclEpDispatchConfig_t config = NCCL_EP_DISPATCH_CONFIG_INIT;
  config.quant_recipe = cast;
  room_.moving(stream_);
  check_nccl_ep(nccl_ep().dispatch(handle_.get(), &in, &out, &layout, &config, stream_),
                "ncclEpDispatch");
  room_.moved(stream_);
}

void NcclEpSlot::call_combine(ncclEpTensor_t* outputs, ncclEpTensor_t* weights,
                              std::byte* sums) const {
  EpTensor combined(sums, nccl_ep_type(shape_), {tokens_.count, shape_.hidden});
  ncclEpCombineInputs_t in = NCCL_EP_COMBINE_INPUTS_INIT;
  in.tokens = outputs;
  ncclEpCombineOutputs_t out = NCCL_EP_COMBINE_OUTPUTS_INIT;
  out.tokens = combined.get();
  out.topk_weights = weights;
  room_.moving(stream_);
  check_nccl_ep(nccl_ep().combine(handle_.get(), &in, &out, nullptr, stream_), "ncclEpCombine");
  room_.moved(stream_);
}

// Both modes send a token once to a rank, but the low-latency combine returns every selection.
MoeTrace NcclEpSlot::trace(Stream stream) const {
  const bool every_selection = step_ == Step::combined && room_.layout == MoeLayout::expert;
  const auto ids =
      download_array<std::int32_t>(device_, tokens_.ids, tokens_.count * shape_.topk, stream);
  MoeTrace trace;
  std::set<int> reached;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (every_selection || i % shape_.topk == 0) reached.clear();
    if (ids[i] < 0) continue;
    const auto peer = static_cast<int>(ids[i] / room_.experts);
    if (!reached.insert(peer).second) continue;
    ++(peer == ranks_.rank()       ? trace.local_rows
       : ranks_.is_neighbour(peer) ? trace.node_rows
                                   : trace.network_rows);
  }
  return trace;
}

}  // namespace moebench
