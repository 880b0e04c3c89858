#include "comm/nccl_ep/group.hpp"

#include "base/cast.hpp"
#include "comm/cuda/device.hpp"
#include "comm/nccl_ep/slot.hpp"

namespace moebench {

NcclEpGroup::NcclEpGroup(const Route& route, const MoeRoom& room, ncclEpGroupConfig_t config)
    : route_(route), room_(room) {
  const comm::CudaDevice& gpu = comm::CudaDevice::of(route);
  config.num_experts = narrow<unsigned>(room.shape.experts);
  config.max_dispatch_tokens_per_rank = narrow<unsigned>(ep_tokens(room));
  config.max_token_bytes = narrow<unsigned>(room.shape.value_row_bytes());
  config.timeout_ns = gpu.timeout().nanoseconds;
  if (route.options().blocks > 0) config.max_num_sms = gpu.workers();
  check_nccl_ep(nccl_ep().create_group(&handle_, gpu.nccl()->of(route.ranks()).handle(), &config),
                "ncclEpCreateGroup");
}

NcclEpGroup::~NcclEpGroup() {
  try {
    if (may_free_collectively()) nccl_ep().destroy_group(handle_);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next call fails too
  }
}

bool NcclEpGroup::admit(const MoeTokens& tokens, Stream stream) {
  const bool seen = admitted_ > 0;
  if (!seen) before_dispatch(tokens, stream);
  --admitted_;
  return seen;
}

void NcclEpGroup::before_dispatch(const MoeTokens& tokens, Stream stream) {
  MpiRanks& ranks = route_.ranks();
  const std::size_t topk = room_.shape.topk;
  std::vector<std::int32_t> ids = download_array<std::int32_t>(
      route_.device(), tokens.ids, tokens.count > room_.tokens ? 0 : tokens.count * topk, stream);
  const std::vector<Objection> objections = ranks.all_gather(inspect(room_, tokens.count, ids));
  for (int rank = 0; rank < ranks.size(); ++rank) uphold(objections[rank], rank);

  std::vector<double> rows_at(ranks.size());
  bool distinct = true;
  for (std::size_t first = 0; first < ids.size(); first += topk) {
    std::ranges::sort(std::span(ids).subspan(first, topk));
    std::int32_t last = -1;
    for (const std::int32_t id : std::span(ids).subspan(first, topk)) {
      if (id < 0) continue;
      distinct = distinct && id != last;
      const bool same_rank = last >= 0 && id / room_.experts == last / room_.experts;
      if (!same_rank || room_.layout == MoeLayout::expert) ++rows_at[id / room_.experts];
      last = id;
    }
  }
  if (!ranks.agree(distinct))
    throw Refusal("NCCL EP cannot send a token to one expert twice; use -1 for the second");
  ranks.sum(rows_at);
  for (int rank = 0; rank < ranks.size(); ++rank) {
    if (rows_at[rank] > static_cast<double>(room_.rows_of[rank]))
      uphold(Objection::too_many_rows, rank);
  }
  ++admitted_;
}

void NcclEpGroup::after_dispatch(const Dispatched& handle) { slot_of(handle).convert_rows(); }

void NcclEpGroup::before_combine(const Dispatched& handle) {
  slot_of(handle).convert_outputs(handle.outputs);
}

void NcclEpGroup::after_combine(const Dispatched& handle) { slot_of(handle).wait(); }

NcclEpSlot& NcclEpGroup::slot_of(const Dispatched& handle) const {
  for (NcclEpSlot* slot : slots_) {
    if (slot->buffers().expert_counts == handle.expert_counts) return *slot;
  }
  throw std::invalid_argument("the handle is another object's");
}

}  // namespace moebench
