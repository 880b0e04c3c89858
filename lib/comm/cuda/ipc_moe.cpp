#include <bitset>
#include <numeric>

#include "base/cast.hpp"
#include "comm/cuda/moe_memory.hpp"
#include "comm/cuda/moe_variants.hpp"
#include "comm/cuda/nccl_route.hpp"
#include "comm/cuda/relay.hpp"

namespace moebench {
namespace {

cuda::MoeSizes sizes_of(const MpiRanks& comm, const MoeRoom& room) {
  cuda::MoeSizes sizes{.shape = room.shape,
                       .ranks = comm.size(),
                       .may_merge = comm.neighbours().size() > 1 && room.shape.topk > 1};
  for (const int rank : comm.neighbours()) {
    sizes.most_carried = std::max(sizes.most_carried,
                                  room.tokens_of[rank] + NodeRelay::most_relayed(comm, room, rank));
  }
  return sizes;
}

class IpcMoe final : public MoeSlot {
 public:
  IpcMoe(const Route& route, const MpiRanks& node, NcclComm* nccl, const MoeRoom& room)
      : route_(route),
        device_(comm::CudaDevice::of(route)),
        comm_(route.ranks()),
        room_(room),
        check_(check_moe_variants(route, node, room.shape.dtype)),
        memory_(device_, node, sizes_of(comm_, room), comm_.neighbours(), room.rows_of),
        moe_(memory_.call()),
        relay_(nccl != nullptr ? std::make_unique<GpuRelay>(route, *nccl, room) : nullptr) {}

  void tune(const MoeSlot& first) override {
    moe_.variant = &first == this ? choose_moe_variant(route_, check_, moe_, room_)
                                  : static_cast<const IpcMoe&>(first).moe_.variant;
  }

  Dispatched buffers() const override { return memory_.buffers(); }

  void start_dispatch(const MoeTokens& tokens, Stream stream, bool /*split*/) override {
    moe_.too_many_tokens = tokens.count > room_.tokens;
    moe_.own = {moe_.too_many_tokens ? 0 : tokens.count, tokens.ids, tokens.weights,
                static_cast<const std::byte*>(tokens.rows)};
    if (relay_) relay_->pack(moe_, tokens.count, stream);
    check_cuda(cuda::moe_layout(stream, moe_, device_.workers()), "the layout kernel");
    room_.moving(stream);
    if (relay_) relay_->send_tokens(stream);
    check_cuda(cuda::moe_dispatch(stream, moe_, device_.workers()), "the dispatch kernel");
    room_.moved(stream);
  }

  void start_combine(const std::byte* outputs, std::byte* sums, Stream stream,
                     bool /*split*/) override {
    if (std::byte* visible = buffers().outputs; outputs != visible) {
      // Only the GPU knows how many rows there are.
      const auto counts = memory_.expert_counts().fetch(moe_.expert_counts, room_.experts, stream);
      device_.wait(stream);
      const std::size_t rows = std::reduce(counts.begin(), counts.end());
      device_.copy(visible, outputs, rows * room_.shape.value_row_bytes(), stream);
    }
    moe_.own.sums = sums;
    room_.moving(stream);
    check_cuda(cuda::moe_combine(stream, moe_, device_.workers()), "the combine kernel");
    if (relay_) relay_->return_sums(sums, stream);
    room_.moved(stream);
  }

  MoeTrace trace(Stream stream) const override {
    std::vector<std::int32_t> ids(moe_.own.count * room_.shape.topk);
    device_.copy(ids.data(), moe_.own.ids, ids.size() * sizeof(std::int32_t), stream);
    device_.wait(stream);
    MoeTrace trace;
    count_rows(ids, trace);
    if (!relay_) return trace;
    for (const NodeMessage& message : relay_->plan().incoming()) count_rows(message.ids, trace);
    relay_->plan().add_to(trace, relay_->returned());
    return trace;
  }

 private:
  /// Adds the rows that the kernels move inside the node for these selections.
  void count_rows(std::span<const std::int32_t> ids, MoeTrace& trace) const {
    const Blocks experts(room_.shape.experts, comm_.size());
    std::bitset<cuda::most_peers> reached;
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (!moe_.variant.merged || i % room_.shape.topk % cuda::merge_width == 0) reached.reset();
      if (ids[i] < 0 || std::cmp_greater_equal(ids[i], room_.shape.experts)) continue;
      const auto holder = static_cast<int>(experts.owner(ids[i]));
      if (holder == comm_.rank()) {
        ++trace.local_rows;
      } else if (comm_.is_neighbour(holder) && !reached.test(comm_.local_rank(holder))) {
        reached.set(comm_.local_rank(holder));
        ++trace.node_rows;
      }
    }
  }

  const Route& route_;
  comm::CudaDevice& device_;
  const MpiRanks& comm_;
  const MoeRoom& room_;
  /// Made first, so that its memory is free again before the slot takes its own.
  MoeCheck check_;
  MoeMemory memory_;
  cuda::Moe moe_;
  std::unique_ptr<GpuRelay> relay_;
};

}  // namespace

std::unique_ptr<MoeSlot> make_ipc_moe(const Route& route, const MpiRanks& node, NcclComm* nccl,
                                      const MoeRoom& room) {
  return std::make_unique<IpcMoe>(route, node, nccl, room);
}

MemoryNeed ipc_moe_need(const MpiRanks& all, const MoeRoom& room) {
  return MoeMemory::need(sizes_of(all, room), narrow<int>(all.neighbours().size()), room.rows) +
         moe_timing_need(all, room) + (all.nodes() > 1 ? GpuRelay::need(all, room) : MemoryNeed());
}

}  // namespace moebench
