#include "comm/shm/coll/choices.hpp"
#include "comm/shm/coll/cross_node_collectives.hpp"
#include "comm/shm/domains.hpp"
#include "comm/shm/moe/choices.hpp"
#include "comm/shm/node.hpp"

namespace moebench {
namespace {

ShmNode make_node(MpiRanks& all, const CommOptions& options) {
  std::unique_ptr<MpiRanks> ranks = all.split(all.node());
  Hierarchy hierarchy(find_domains(*ranks), ranks->rank());
  WaitPolicy wait{options.cores_shared.value_or(false), options.timeout_seconds};
  for (const Level& level : hierarchy.tree) wait.rounds.push_back(level.partners);
  if (all.nodes() > 1) {
    // A send that MPI calls complete may still need its attention before the receiver has it.
    wait.progress = [handle = all.handle()] {
      int arrived = 0;
      MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, handle, &arrived, MPI_STATUS_IGNORE);
    };
  }
  return {all, std::move(ranks), std::move(wait), options.cache_bytes, std::move(hierarchy)};
}

class ShmRoute final : public Route {
 public:
  explicit ShmRoute(RouteSetup setup) : Route(std::move(setup)) {
    check_moe_choices(options());
    if (ranks().nodes() > 1) across_.emplace(ranks(), choices_.piece_bytes());
  }

  Buffer allocate(std::size_t bytes) override { return buffers_.allocate(bytes); }
  MemoryNeed need(std::size_t bytes) const override {
    return SharedWindow::need(bytes, 0, node_.ranks->size());
  }

  void prepare() override {
    if (across_) across_->prepare(call);
    choose();
    inside().make_room(call);
  }
  void start(Stream /*stream*/, bool /*split*/) override {
    choose();
    inside().start(call);
  }
  void finish(Stream /*stream*/) override {
    if (!across_) return inside().finish(call);
    CrossNodeCollectives& across = *across_;
    inside().meet(call);
    across.run(call, inside(), variant_.stores);
    inside().close(call);
  }
  Forecast forecast(const Collective& collective, int size, bool in_place) const override {
    const std::size_t whole = whole_bytes(collective, size);
    const bool has_scratch = reduces(collective.op) && collective.op != CollOp::allreduce &&
                             choices_.of(collective.op, whole, in_place).method == Method::levels;
    const std::size_t staged = has_scratch || (in_place && exchanges(collective.op)) ? whole : 0;
    const std::size_t members = node_.ranks->size();
    return {SharedWindow::need(staged + NodeCollectives::swap_bytes(members),
                               NodeCollectives::payload_capacity(members), members) +
            private_need(across_ ? across_->scratch_bytes(collective, size) : 0)};
  }

  std::unique_ptr<MoeSlot> make_moe(const MoeRoom& room) override {
    return make_shm_moe(node_, room, options(), device());
  }
  MemoryNeed moe_need(const MoeRoom& room) const override { return shm_moe_need(ranks(), room); }
  std::unique_ptr<CopyBatch> make_copies(const CopyPlan& plan) override {
    // A copy is made as a sendrecv is, whose input and output are half of the memory each.
    const std::size_t size = CopyBatch::bytes_for(plan, info()) / 2;
    return make_shm_copies(node_, plan, info(), choices_.of(CollOp::sendrecv, size, false).stores);
  }

 private:
  void choose() {
    variant_ = choices_.of(call.op, call.size, call.in_place);
    variant_ =
        across_ ? CollVariant{Method::push, variant_.stores == cpu::Stores::cached
                                                ? cpu::Stores::cached
                                                : cpu::Stores::streaming}
                : NodeCollectives::nearest(variant_, call.op, call.size, call.in_place, call.ranks);
    inside().use(variant_);
  }

  PeerBuffers::Mapping map(std::size_t bytes) {
    const auto window = std::make_shared<SharedWindow>(*node_.ranks, bytes, 0, node_.wait);
    return {window->segments(), window, bytes};
  }

  /// Made at the first collective, since most communicators of pairs never have one.
  NodeCollectives& inside() {
    if (inside_) return *inside_;
    signals_.emplace(*node_.ranks, NodeCollectives::swap_bytes(node_.ranks->size()),
                     NodeCollectives::payload_capacity(node_.ranks->size()), node_.wait);
    return inside_.emplace(signals_->mailboxes(), signals_->segments(), buffers_,
                           ranks().neighbours(), node_.hierarchy, device().threads());
  }

  ShmNode node_ = make_node(ranks(), options());
  PeerBuffers buffers_{node_.ranks->rank(), [this](std::size_t bytes) { return map(bytes); }};
  std::optional<SharedWindow> signals_;
  std::optional<NodeCollectives> inside_;
  std::optional<CrossNodeCollectives> across_;
  CollectiveChoices choices_{Tuner(ranks(), options(), device()), node_, buffers_,
                             [this]() -> NodeCollectives& { return inside(); }};
  CollVariant variant_;
};

}  // namespace

RouteType shm_route() {
  return {{.name = "shm", .peer_memory = true, .between_nodes = "mpi"}, [](RouteSetup setup) {
            if (!setup.device) setup.device = comm::make_host_device(setup.options);
            return std::shared_ptr<Route>(std::make_shared<ShmRoute>(std::move(setup)));
          }};
}

}  // namespace moebench
