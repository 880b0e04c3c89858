#include <bitset>

#include "base/cast.hpp"
#include "gpu/gpu_relay.hpp"
#include "gpu/moe.hpp"
#include "gpu/peer_memory.hpp"

namespace moebench {
namespace {

/// Collective.
cuda::MoeSizes sizes_of(const MpiRanks& comm, const MoeProblem& problem) {
  const auto carried = comm.all_gather(problem.tokens + problem.relayed_rows);
  const std::span<const int> members = comm.members(comm.node());
  cuda::MoeSizes sizes{.shape = problem.shape, .ranks = comm.size()};
  for (const int rank : members) sizes.most_carried = std::max(sizes.most_carried, carried[rank]);
  sizes.merged = cuda::worth_merging(sizes.shape, sizes.most_carried, narrow<int>(members.size()));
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
    origins = after(0, cuda::moe_workspace_bytes(
                           sizes, narrow<int>(comm.members(comm.node()).size()), capacity));
    rows = after(origins, capacity * sizeof(RowOrigin));
    outputs = shape.dtype == Dtype::fp8 ? after(rows, capacity * shape.dispatch_row_bytes()) : rows;
    end = after(outputs, capacity * shape.value_row_bytes());
  }
};

class IpcMoe final : public MoeExchange {
 public:
  IpcMoe(CudaDevice& device, MpiRanks& comm, NcclComm& nccl, const MoeProblem& problem, int blocks)
      : queue_(device.main_queue()),
        comm_(comm),
        shape_(problem.shape),
        blocks_(blocks),
        moe_{.sizes = sizes_of(comm, problem)},
        memory_(device, comm, Offsets(comm, moe_.sizes, problem.received_rows).end),
        ids_(device, problem.selections()),
        weights_(device, problem.selections()),
        expert_counts_(
            device.allocate(ceil_div(shape_.experts, comm.size()) * sizeof(std::int32_t))),
        tokens_(device.allocate(problem.tokens * shape_.value_row_bytes())),
        sums_(device.allocate(problem.tokens * shape_.value_row_bytes())),
        relay_(comm.nodes() > 1 ? std::make_unique<GpuRelay>(device, comm, nccl, problem, blocks)
                                : nullptr) {
    moe_.team = memory_.team();
    moe_.expert_counts = reinterpret_cast<std::int32_t*>(expert_counts_.get());
    moe_.own = {problem.tokens, ids_.gpu(), weights_.gpu(), tokens_.get(), sums_.get()};
    const auto capacities = memory_.node().all_gather(problem.received_rows);
    for (int member = 0; member < moe_.team.size; ++member) {
      const Offsets at(comm, moe_.sizes, capacities[member]);
      std::byte* base = memory_.of(member);
      moe_.holders.at(member) = {comm.members(comm.node())[member],
                                 narrow<std::uint32_t>(capacities[member]),
                                 base,
                                 reinterpret_cast<std::int32_t*>(base + at.origins),
                                 base + at.rows,
                                 base + at.outputs};
      if (member != moe_.team.rank) continue;
      buffers_ = {tokens_.get(),
                  ids_.gpu(),
                  weights_.gpu(),
                  base + at.rows,
                  reinterpret_cast<RowOrigin*>(base + at.origins),
                  moe_.expert_counts,
                  base + at.outputs,
                  sums_.get()};
    }
  }

  const MoeBuffers& buffers() const override { return buffers_; }

  void dispatch(Timer& timer) override {
    if (relay_) {
      ids_.pull();
      weights_.pull();
      queue_.synchronize();
      relay_->pack(ids_.host(), weights_.host(), moe_);
    }
    check_cuda(cuda::moe_layout(queue_.stream(), moe_, blocks_), "the layout kernel");
    timer.phase(comm_phase, queue_, [&] {
      if (relay_) relay_->send_tokens();
      check_cuda(cuda::moe_dispatch(queue_.stream(), moe_, blocks_), "the dispatch kernel");
    });
  }

  void combine(Timer& timer) override {
    timer.phase(comm_phase, queue_, [&] {
      check_cuda(cuda::moe_combine(queue_.stream(), moe_, blocks_), "the combine kernel");
      if (relay_) relay_->return_sums(sums_.get());
    });
  }

  RouteRows route_rows() const override {
    ids_.pull();
    queue_.synchronize();
    RouteRows rows;
    count_rows(ids_.host(), rows);
    if (!relay_) return rows;
    for (const Parcel& parcel : relay_->plan().incoming()) count_rows(parcel.ids, rows);
    for (const Parcel& parcel : relay_->plan().outgoing()) rows.network += parcel.tokens.size();
    return rows;
  }

  ReturnedRows returned_rows() const override {
    return relay_ ? relay_->returned_rows() : ReturnedRows();
  }

 private:
  /// Adds the rows that the kernels move inside the node for these selections.
  void count_rows(std::span<const std::int32_t> ids, RouteRows& rows) const {
    const Blocks experts(shape_.experts, comm_.size());
    std::bitset<cuda::most_peers> reached;
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (!moe_.sizes.merged || i % shape_.topk % cuda::merge_width == 0) reached.reset();
      if (ids[i] < 0) continue;
      const auto holder = static_cast<int>(experts.owner(ids[i]));
      if (holder == comm_.rank()) {
        ++rows.local;
      } else if (comm_.node_of()[holder] == comm_.node() &&
                 !reached.test(comm_.local_rank(holder))) {
        reached.set(comm_.local_rank(holder));
        ++rows.node;
      }
    }
  }

  CudaQueue& queue_;
  MpiRanks& comm_;
  MoeShape shape_;
  int blocks_;
  cuda::Moe moe_;
  PeerMemory memory_;
  Mirror<std::int32_t> ids_;
  Mirror<float> weights_;
  Buffer expert_counts_;
  Buffer tokens_;
  Buffer sums_;
  std::unique_ptr<GpuRelay> relay_;
  MoeBuffers buffers_{};
};

}  // namespace

std::unique_ptr<MoeExchange> make_ipc_moe(CudaDevice& device, MpiRanks& comm, NcclComm& nccl,
                                          const MoeProblem& problem, int blocks) {
  return std::make_unique<IpcMoe>(device, comm, nccl, problem, blocks);
}

MemoryNeed ipc_moe_need(const MpiRanks& comm, const MoeProblem& problem) {
  const auto routing =
      static_cast<double>(problem.selections() * (sizeof(std::int32_t) + sizeof(float)));
  const auto tokens_and_sums =
      static_cast<double>(2 * problem.tokens * problem.shape.value_row_bytes());
  return PeerMemory::need(Offsets(comm, sizes_of(comm, problem), problem.received_rows).end) +
         MemoryNeed{.private_bytes = routing, .gpu_bytes = routing + tokens_and_sums} +
         (comm.nodes() > 1 ? GpuRelay::need(comm, problem) : MemoryNeed());
}

}  // namespace moebench
