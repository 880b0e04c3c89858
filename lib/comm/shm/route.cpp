#include "base/units.hpp"
#include "comm/shm/cross_node_collectives.hpp"
#include "comm/shm/node.hpp"

namespace moebench {
namespace {

class ShmRoute final : public Route {
 public:
  explicit ShmRoute(RouteSetup setup) : Route(std::move(setup)) {
    if (ranks().nodes() == 1) return;
    // A send that MPI calls complete may still need its attention before the receiver has it.
    node_.wait.progress = [handle = ranks().handle()] {
      int arrived = 0;
      MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, handle, &arrived, MPI_STATUS_IGNORE);
    };
    across_.emplace(ranks());
  }

  Buffer allocate(std::size_t bytes) override { return buffers_.allocate(bytes); }
  MemoryNeed need(std::size_t bytes) const override {
    return SharedWindow::need(bytes, 0, node_.ranks->size());
  }

  void prepare() override {
    if (across_) across_->prepare(call);
    inside().make_room(call);
  }
  void start(Stream /*stream*/, bool /*split*/) override { inside().start(call); }
  void finish(Stream /*stream*/) override {
    // A server's large shared cache is hardly faster than its memory, so it does not raise this.
    constexpr std::size_t most_cached_bytes = 3 * mib;
    const bool blocks = gathers(call.op) || scatters(call.op);
    const std::size_t touched = call.size + (call.in_place ? 0 : blocks ? call.block : call.size);
    const cpu::Stores stores =
        touched > most_cached_bytes ? cpu::Stores::streaming : node_.stores_for(touched);
    if (!across_) return inside().finish(call, stores);
    CrossNodeCollectives& across = *across_;
    inside().meet(call);
    across.run(call, inside(), stores);
    inside().close(call, cpu::Stores::streaming);
  }
  Forecast forecast(const Collective& collective, int size, bool in_place) const override {
    const std::size_t staged =
        in_place && exchanges(collective.op) ? whole_bytes(collective, size) : 0;
    const std::size_t members = node_.ranks->size();
    return {SharedWindow::need(staged, NodeCollectives::payload_capacity(members), members) +
            private_need(across_ ? CrossNodeCollectives::scratch_bytes(collective, size) : 0)};
  }

  std::unique_ptr<MoeSlot> make_moe(const MoeRoom& room) override {
    return make_shm_moe(node_, room, device());
  }
  MemoryNeed moe_need(const MoeRoom& room) const override { return shm_moe_need(ranks(), room); }
  std::unique_ptr<CopyBatch> make_copies(const CopyPlan& plan) override {
    return make_shm_copies(node_, plan, info());
  }

 private:
  PeerBuffers::Mapping map(std::size_t bytes) {
    const auto window = std::make_shared<SharedWindow>(*node_.ranks, bytes, 0, node_.wait);
    return {window->segments(), window, bytes};
  }

  /// Made at the first collective, since most communicators of pairs never have one.
  NodeCollectives& inside() {
    if (inside_) return *inside_;
    signals_.emplace(*node_.ranks, 0, NodeCollectives::payload_capacity(node_.ranks->size()),
                     node_.wait);
    return inside_.emplace(signals_->mailboxes(), buffers_, ranks().neighbours());
  }

  ShmNode node_{ranks(),
                ranks().split(ranks().node()),
                {options().cores_shared.value_or(false), options().timeout_seconds},
                options().cache_bytes};
  PeerBuffers buffers_{node_.ranks->rank(), [this](std::size_t bytes) { return map(bytes); }};
  std::optional<SharedWindow> signals_;
  std::optional<NodeCollectives> inside_;
  std::optional<CrossNodeCollectives> across_;
};

}  // namespace

RouteType shm_route() {
  return {{.name = "shm", .peer_memory = true, .between_nodes = "mpi"}, [](RouteSetup setup) {
            if (!setup.device) setup.device = comm::make_host_device();
            return std::shared_ptr<Route>(std::make_shared<ShmRoute>(std::move(setup)));
          }};
}

}  // namespace moebench
