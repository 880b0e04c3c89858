#include "transport/shm_collective.hpp"

#include <optional>

#include "base/units.hpp"
#include "transport/cross_node_collectives.hpp"
#include "transport/node_collectives.hpp"

namespace moebench {
namespace {

/// A server's large shared cache is hardly faster than its memory, so it does not raise this.
constexpr std::size_t most_cached_bytes = 3 * mib;

std::size_t segment_bytes(const Collective& call, std::size_t slots) {
  return slots * call.slot_bytes() + (needs_staging(call) ? call.size_bytes : 0);
}

class ShmCollective final : public CollectiveRunner {
 public:
  ShmCollective(MpiRanks& comm, const Collective& call, std::size_t slots, const HostTraits& host)
      : call_(call),
        rank_(comm.rank()),
        slot_bytes_(call.slot_bytes()),
        staging_(slots * slot_bytes_),
        stores_(slot_bytes_ > most_cached_bytes ? cpu::Stores::streaming
                                                : host.stores_for(slot_bytes_)),
        window_(comm, segment_bytes(call, slots),
                NodeCollectives::payload_capacity(comm.members(comm.node()).size()), host.wait),
        inside_(window_.mailboxes(), window_.segments()) {
    if (comm.nodes() > 1) across_.emplace(comm, window_, call);
  }

  std::span<std::byte> input(std::size_t slot) const override {
    return view(slot, call_.input(rank_));
  }
  std::span<std::byte> output(std::size_t slot) const override {
    return view(slot, call_.output(rank_));
  }

  void run(std::size_t slot, Queue& queue) override {
    queue.submit([this, slot] {
      const SlotAddress at{slot * slot_bytes_, staging_};
      if (across_) return across_->run(at, stores_);
      inside_.run(call_, at, stores_);
    });
  }

 private:
  std::span<std::byte> view(std::size_t slot, Extent extent) const {
    return {window_.mine() + slot * slot_bytes_ + extent.offset, extent.bytes};
  }

  Collective call_;
  int rank_;
  std::size_t slot_bytes_;
  std::size_t staging_;
  cpu::Stores stores_;
  SharedWindow window_;
  NodeCollectives inside_;
  std::optional<CrossNodeCollectives> across_;
};

}  // namespace

std::unique_ptr<CollectiveRunner> make_shm_collective(MpiRanks& comm, const Collective& collective,
                                                      std::size_t slots, const HostTraits& host) {
  return std::make_unique<ShmCollective>(comm, collective, slots, host);
}

MemoryNeed shm_collective_need(const Collective& collective, std::size_t slots,
                               std::size_t node_ranks) {
  const bool one_node = std::cmp_equal(node_ranks, collective.ranks);
  return SharedWindow::need(segment_bytes(collective, slots),
                            NodeCollectives::payload_capacity(node_ranks), node_ranks) +
         MemoryNeed{
             one_node ? 0 : static_cast<double>(CrossNodeCollectives::scratch_bytes(collective))};
}

}  // namespace moebench
