#include "transport/host_copies.hpp"

#include <algorithm>

#include "base/cast.hpp"

namespace moebench {
namespace {

std::size_t stride_of(const CopyPlan& plan) { return round_up(plan.bytes, cache_line_bytes); }

/// A rank's memory is its incoming buffers, source by source, and then its outgoing ones.
class HostCopies : public PeerCopies {
 public:
  std::span<std::byte> outgoing(std::size_t slot) const override {
    return incoming(plan_.sources.size(), slot);
  }
  std::span<std::byte> incoming(std::size_t source, std::size_t slot) const override {
    return {base_ + offset_of(source, slot), plan_.bytes};
  }

 protected:
  HostCopies(MpiRanks& comm, CopyPlan plan, bool direct)
      : comm_(comm), plan_(std::move(plan)), direct_(direct), messages_(comm.handle()) {}

  void use_memory(std::byte* base) { base_ = base; }
  const MpiRanks& comm() const { return comm_; }
  const CopyPlan& plan() const { return plan_; }
  bool is_direct(int peer) const { return direct_ && comm_.node_of()[peer] == comm_.node(); }
  std::size_t offset_of(std::size_t buffer, std::size_t slot) const {
    return (buffer * plan_.slots + slot) * stride_of(plan_);
  }

  void start_messages() {
    for (std::size_t slot = 0; slot < plan_.slots; ++slot) {
      for (std::size_t i = 0; i < plan_.sources.size(); ++i) {
        if (is_direct(plan_.sources[i])) continue;
        messages_.receive(incoming(i, slot).data(), plan_.bytes, plan_.sources[i]);
      }
    }
    for (std::size_t slot = 0; slot < plan_.slots; ++slot) {
      for (const int target : plan_.targets) {
        if (!is_direct(target)) messages_.send(outgoing(slot).data(), plan_.bytes, target);
      }
    }
  }
  void finish_messages() { messages_.wait_all(); }

  void ping_pong_by_message() {
    const int count = narrow<int>(plan_.bytes);
    const int peer = plan_.sources[0];
    for (std::size_t slot = 0; slot < plan_.slots; ++slot) {
      if (plan_.sends(comm_.rank(), slot)) {
        check_mpi(MPI_Send(outgoing(slot).data(), count, MPI_BYTE, peer, 0, comm_.handle()),
                  "MPI_Send");
      } else {
        check_mpi(MPI_Recv(incoming(0, slot).data(), count, MPI_BYTE, peer, 0, comm_.handle(),
                           MPI_STATUS_IGNORE),
                  "MPI_Recv");
      }
    }
  }

 private:
  MpiRanks& comm_;
  CopyPlan plan_;
  bool direct_;
  Messages messages_;
  std::byte* base_ = nullptr;
};

class MpiCopies final : public HostCopies {
 public:
  MpiCopies(MpiRanks& comm, const CopyPlan& plan)
      : HostCopies(comm, plan, false), memory_(allocate_host(plan.buffers() * stride_of(plan))) {
    use_memory(memory_.get());
  }

  void run(Queue& queue) override {
    queue.submit([this] {
      if (plan().ping_pong) return ping_pong_by_message();
      start_messages();
      finish_messages();
    });
  }

 private:
  Buffer memory_;
};

class ShmCopies final : public HostCopies {
 public:
  ShmCopies(MpiRanks& comm, const CopyPlan& plan, const HostTraits& host)
      : HostCopies(comm, plan, true),
        stores_(host.stores_for(plan.buffers() * stride_of(plan))),
        window_(comm, plan.buffers() * stride_of(plan), plan.ping_pong ? plan.bytes : 0,
                host.wait) {
    use_memory(window_.mine());
    MpiRanks& node = window_.node();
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
      if (is_direct(source)) add(source, comm.rank());
    }
    for (const int target : plan.targets) {
      if (is_direct(target)) add(comm.rank(), target);
    }
  }

  void run(Queue& queue) override {
    queue.submit([this] {
      if (plan().ping_pong) return neighbours_.empty() ? ping_pong_by_message() : ping_pong();
      start_messages();
      meet_neighbours();
      for (std::size_t slot = 0; slot < plan().slots; ++slot) {
        const std::size_t at = offset_of(0, slot);
        for (const Move& move : moves_)
          cpu::copy(move.to + at, move.from + at, plan().bytes, stores_);
      }
      cpu::finish_streaming();
      meet_neighbours();
      finish_messages();
    });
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
      if (plan().sends(comm().rank(), slot)) {
        std::memcpy(payload, outgoing(slot).data(), bytes);
        mailboxes.post();
      } else {
        std::memcpy(incoming(0, slot).data(), mailboxes.await(neighbours_[0]), bytes);
      }
    }
  }

  cpu::Stores stores_;
  SharedWindow window_;
  std::vector<int> neighbours_;
  std::vector<Move> moves_;
};

}  // namespace

std::unique_ptr<PeerCopies> make_mpi_copies(MpiRanks& comm, const CopyPlan& plan) {
  return std::make_unique<MpiCopies>(comm, plan);
}

MemoryNeed mpi_copies_need(const CopyPlan& plan) {
  return {.private_bytes = static_cast<double>(plan.buffers() * stride_of(plan))};
}

std::unique_ptr<PeerCopies> make_shm_copies(MpiRanks& comm, const CopyPlan& plan,
                                            const HostTraits& host) {
  return std::make_unique<ShmCopies>(comm, plan, host);
}

MemoryNeed shm_copies_need(const CopyPlan& plan, std::size_t node_ranks) {
  return SharedWindow::need(plan.buffers() * stride_of(plan), 0, node_ranks);
}

}  // namespace moebench
