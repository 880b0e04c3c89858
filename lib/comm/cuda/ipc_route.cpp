#include <algorithm>

#include "comm/cuda/all_reduce_trial.hpp"
#include "comm/cuda/ipc_collectives.hpp"
#include "comm/cuda/nccl_route.hpp"

namespace moebench {
namespace {

/// Peer memory inside a node, and NCCL beyond it.
class IpcRoute final : public NcclRoute {
 public:
  using NcclRoute::NcclRoute;

  Buffer allocate(std::size_t bytes) override {
    return one_node() ? buffers_.allocate(bytes) : NcclRoute::allocate(bytes);
  }
  MemoryNeed need(std::size_t bytes) const override { return PeerMemory::need(bytes); }

  Buffer allocate_registered(std::size_t bytes) override {
    return one_node() ? allocate(bytes) : NcclRoute::allocate_registered(bytes);
  }
  void prepare() override { one_node() ? inside().prepare(call) : NcclRoute::prepare(); }
  void start(Stream stream, bool split) override {
    one_node() ? inside().run(call, stream) : NcclRoute::start(stream, split);
  }
  Forecast forecast(const Collective& collective, int size, bool in_place) const override {
    const int members = std::clamp(size, 1, cuda::most_peers);
    const MemoryNeed trial = collective.op == CollOp::allreduce
                                 ? comm::all_reduce_trial_need(members, device().workers())
                                 : MemoryNeed();
    return {NcclRoute::forecast(collective, size, in_place).scratch + trial +
            IpcCollectives::need(members, device().workers())};
  }

  std::unique_ptr<MoeSlot> make_moe(const MoeRoom& room) override {
    return make_ipc_moe(*this, *node_, one_node() ? nullptr : &nccl(), room);
  }
  MemoryNeed moe_need(const MoeRoom& room) const override { return ipc_moe_need(ranks(), room); }
  std::unique_ptr<CopyBatch> make_copies(const CopyPlan& plan) override {
    return make_ipc_copies(*this, *node_, plan);
  }
  MemoryNeed copies_need(const CopyPlan& plan) const override {
    if (plan.method < CopyMethod::host_to_device) return Route::copies_need(plan);
    const auto each_side = static_cast<double>(CopyBatch::bytes_for(plan, info())) / 2;
    return {.private_bytes = each_side, .gpu_bytes = each_side};
  }

 private:
  bool one_node() const { return ranks().nodes() == 1; }

  PeerBuffers::Mapping map(std::size_t bytes) {
    comm::CudaDevice& gpu = comm::CudaDevice::of(*this);
    // The switches have few multicast groups, so only memory that would gain takes one.
    const bool multicast =
        gpu.nvlink.multicast &&
        comm::plan_all_reduce(gpu, *node_).uses_switch(std::ranges::min(node_->all_gather(bytes)));
    const auto memory = std::make_shared<PeerMemory>(gpu, *node_, bytes, multicast);
    PeerBuffers::Mapping mapping{{}, memory, bytes, memory->multicast()};
    for (int member = 0; member < node_->size(); ++member)
      mapping.parts.push_back(memory->of(member));
    return mapping;
  }

  IpcCollectives& inside() {
    return inside_ ? *inside_ : inside_.emplace(comm::CudaDevice::of(*this), *node_, buffers_);
  }

  std::unique_ptr<MpiRanks> node_ = ranks().split(ranks().node());
  PeerBuffers buffers_{node_->rank(), [this](std::size_t bytes) { return map(bytes); }};
  std::optional<IpcCollectives> inside_;
};

/// Makes each NVLink domain that spans hosts one node, if fabric handles work in all of them.
void join_hosts(comm::CudaDevice& device, std::unique_ptr<MpiRanks>& ranks) {
  std::unique_ptr<MpiRanks> domains = ranks->regroup(device.nvlink.domain);
  const bool whole_hosts =
      ranks->agree(std::ranges::includes(domains->neighbours(), ranks->neighbours()));
  if (!whole_hosts || domains->nodes() == ranks->nodes()) return;
  const std::unique_ptr<MpiRanks> domain = domains->split(domains->node());
  const int largest = std::ranges::max(ranks->all_gather(domain->size()));
  device.nvlink.fabric = domains->neighbours().size() > ranks->neighbours().size();
  const std::string failure =
      largest > cuda::most_peers
          ? fmt::format("a domain has {} ranks, and ipc takes {}", largest, cuda::most_peers)
          : ranks->first_text(device.nvlink.fabric ? comm::try_peer_memory(device, *domain) : "");
  if (failure.empty()) {
    device.record_choice("node", fmt::format("an NVLink domain of up to {} ranks", largest));
    ranks = std::move(domains);
  } else {
    device.record_fallback("nvlink_domain", "NCCL is used between hosts, since " + failure);
    device.nvlink.fabric = false;
  }
}

}  // namespace

RouteType ipc_route() {
  return {{.name = "ipc",
           .on_gpu = true,
           .peer_memory = true,
           .moe = Support::queued_on_one_node,
           .collectives = Support::queued,
           .copies = Support::queued,
           .copy_methods = {CopyMethod::engine, CopyMethod::kernel, CopyMethod::host_to_device,
                            CopyMethod::device_to_host},
           .between_nodes = "nccl"},
          [](RouteSetup setup) {
            const bool is_subset = setup.device != nullptr;
            comm::CudaDevice& device = comm::CudaDevice::open(setup);
            if (!is_subset && setup.options.ranks_per_node <= 0) join_hosts(device, setup.ranks);
            if (setup.ranks->nodes() > 1) NcclRoute::open(setup);
            return std::shared_ptr<Route>(std::make_shared<IpcRoute>(std::move(setup)));
          }};
}

}  // namespace moebench
