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

  void prepare() override { one_node() ? inside().meet(call) : NcclRoute::prepare(); }
  void start(Stream stream, bool split) override {
    one_node() ? inside().run(call, stream) : NcclRoute::start(stream, split);
  }
  Forecast forecast(const Collective& collective, int size, bool in_place) const override {
    return {NcclRoute::forecast(collective, size, in_place).scratch + need(0)};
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
    const auto memory = std::make_shared<PeerMemory>(comm::CudaDevice::of(*this), *node_, bytes);
    PeerBuffers::Mapping mapping{{}, memory, bytes};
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
            comm::CudaDevice::open(setup);
            if (setup.ranks->nodes() > 1) NcclRoute::open(setup);
            return std::shared_ptr<Route>(std::make_shared<IpcRoute>(std::move(setup)));
          }};
}

}  // namespace moebench
