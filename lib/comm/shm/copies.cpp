#include <algorithm>

#include "comm/shm/node.hpp"

namespace moebench {
namespace {

class ShmCopies final : public CopyBatch {
 public:
  ShmCopies(const ShmNode& host, const CopyPlan& plan, const RouteInfo& route, cpu::Stores stores)
      : CopyBatch(host.all, plan, route),
        stores_(stores),
        window_(*host.ranks, bytes_for(plan, route), plan.ping_pong ? plan.bytes : 0, host.wait),
        messages_(host.all.handle()) {
    use_memory(window_.mine());
    const MpiRanks& comm = host.all;
    const MpiRanks& node = *host.ranks;
    const auto fan_out = node.all_gather(plan.targets.size());
    const auto sources = node.exchange(std::vector(node.size(), plan.sources));
    const auto add = [&](int source, int target) {
      const int from = comm.local_rank(source);
      const int to = comm.local_rank(target);
      neighbours_.push_back(source == comm.rank() ? to : from);
      const std::vector<int>& into = sources[to];
      if ((into.size() > fan_out[from] ? source : target) != comm.rank()) return;
      const auto buffer =
          static_cast<std::size_t>(std::find(into.begin(), into.end(), source) - into.begin());
      moves_.push_back({window_.segments()[to] + offset_of(buffer, 0),
                        window_.segments()[from] + offset_of(sources[from].size(), 0)});
    };
    for (const int source : plan.sources) {
      if (comm.is_neighbour(source)) add(source, comm.rank());
    }
    for (const int target : plan.targets) {
      if (comm.is_neighbour(target)) add(comm.rank(), target);
    }
  }

  void run(Stream /*stream*/) override {
    if (plan().ping_pong) return neighbours_.empty() ? ping_pong_by_message() : ping_pong();
    start_messages(messages_, true);
    meet_neighbours();
    for (std::size_t slot = 0; slot < plan().slots; ++slot) {
      const std::size_t at = offset_of(0, slot);
      for (const Move& move : moves_)
        cpu::copy(move.to + at, move.from + at, plan().bytes, stores_);
    }
    cpu::finish_streaming();
    meet_neighbours();
    messages_.wait_all();
  }

 private:
  /// An edge that this rank copies, at its first slot.
  struct Move {
    std::byte* to;
    const std::byte* from;
  };

  void meet_neighbours() {
    Mailboxes& mailboxes = window_.mailboxes();
    mailboxes.open();
    mailboxes.post();
    for (const int peer : neighbours_) mailboxes.await(peer);
  }

  void ping_pong() {
    Mailboxes& mailboxes = window_.mailboxes();
    const std::size_t bytes = plan().bytes;
    for (std::size_t slot = 0; slot < plan().slots; ++slot) {
      std::byte* payload = mailboxes.open(bytes);
      if (plan().sends(ranks().rank(), slot)) {
        std::memcpy(payload, outgoing(slot).data(), bytes);
        mailboxes.post();
      } else {
        std::memcpy(incoming(0, slot).data(), mailboxes.await(neighbours_[0]), bytes);
      }
    }
  }

  cpu::Stores stores_;
  SharedWindow window_;
  Messages messages_;
  std::vector<int> neighbours_;
  std::vector<Move> moves_;
};

}  // namespace

std::unique_ptr<CopyBatch> make_shm_copies(const ShmNode& node, const CopyPlan& plan,
                                           const RouteInfo& route, cpu::Stores stores) {
  return std::make_unique<ShmCopies>(node, plan, route, stores);
}

}  // namespace moebench
