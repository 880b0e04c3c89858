#include <bitset>
#include <numeric>

#include "base/cast.hpp"
#include "comm/cuda/nccl_route.hpp"
#include "comm/cuda/peer_memory.hpp"
#include "comm/cuda/relay.hpp"

namespace moebench {
namespace {

cuda::MoeSizes sizes_of(const MpiRanks& comm, const MoeRoom& room) {
  cuda::MoeSizes sizes{.shape = room.shape, .ranks = comm.size()};
  std::size_t usual = 0;
  for (const int rank : comm.neighbours()) {
    const std::size_t own = room.tokens_of[rank];
    sizes.most_carried =
        std::max(sizes.most_carried, own + NodeRelay::most_relayed(comm, room, rank));
    usual = std::max(usual, own + NodeRelay::usual_relayed(comm, room, rank));
  }
  sizes.merged = cuda::worth_merging(room.shape, usual, narrow<int>(comm.neighbours().size()));
  return sizes;
}

/// Offsets in a rank's peer memory, which starts with the kernels' workspace.
struct Offsets {
  std::size_t origins, rows, outputs, end;

  Offsets(const MpiRanks& comm, const cuda::MoeSizes& sizes, std::size_t capacity) {
    const auto after = [](std::size_t start, std::size_t bytes) {
      return round_up(start + bytes, 512);
    };
    const MoeShape& shape = sizes.shape;
    origins =
        after(0, cuda::moe_workspace_bytes(sizes, narrow<int>(comm.neighbours().size()), capacity));
    rows = after(origins, capacity * sizeof(RowOrigin));
    outputs = shape.dtype == Dtype::fp8 ? after(rows, capacity * shape.dispatch_row_bytes()) : rows;
    end = after(outputs, capacity * shape.value_row_bytes());
  }
};

class IpcMoe final : public MoeSlot {
 public:
  IpcMoe(const Route& route, const MpiRanks& node, NcclComm* nccl, const MoeRoom& room)
      : device_(comm::CudaDevice::of(route)),
        comm_(route.ranks()),
        room_(room),
        moe_{.sizes = sizes_of(comm_, room)},
        memory_(device_, node, Offsets(comm_, moe_.sizes, room.rows).end),
        expert_counts_(device_, room.experts),
        relay_(nccl != nullptr ? std::make_unique<GpuRelay>(route, *nccl, room) : nullptr) {
    moe_.team = memory_.team();
    moe_.refusal = device_.refusal();
    moe_.expert_counts = expert_counts_.device();
    for (int member = 0; member < node.size(); ++member) {
      const int rank = comm_.neighbours()[member];
      const Offsets at(comm_, moe_.sizes, room.rows_of[rank]);
      std::byte* base = memory_.of(member);
      moe_.holders.at(member) = {rank,           narrow<std::uint32_t>(room.rows_of[rank]),
                                 base,           reinterpret_cast<std::int32_t*>(base + at.origins),
                                 base + at.rows, base + at.outputs};
    }
  }

  Dispatched buffers() const override {
    const Offsets at(comm_, moe_.sizes, room_.rows);
    return {.rows = memory_.mine() + at.rows,
            .origins = reinterpret_cast<RowOrigin*>(memory_.mine() + at.origins),
            .expert_counts = moe_.expert_counts,
            .outputs = memory_.mine() + at.outputs};
  }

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
      const auto counts = expert_counts_.fetch(moe_.expert_counts, room_.experts, stream);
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
      if (!moe_.sizes.merged || i % room_.shape.topk % cuda::merge_width == 0) reached.reset();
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

  comm::CudaDevice& device_;
  const MpiRanks& comm_;
  const MoeRoom& room_;
  cuda::Moe moe_;
  PeerMemory memory_;
  comm::Mirror<std::int32_t> expert_counts_;
  std::unique_ptr<GpuRelay> relay_;
};

}  // namespace

std::unique_ptr<MoeSlot> make_ipc_moe(const Route& route, const MpiRanks& node, NcclComm* nccl,
                                      const MoeRoom& room) {
  return std::make_unique<IpcMoe>(route, node, nccl, room);
}

MemoryNeed ipc_moe_need(const MpiRanks& all, const MoeRoom& room) {
  return PeerMemory::need(Offsets(all, sizes_of(all, room), room.rows).end) +
         (all.nodes() > 1 ? GpuRelay::need(all, room) : MemoryNeed());
}

}  // namespace moebench
