#include "comm/cuda/nccl_route.hpp"
#include "comm/cuda/peer_memory.hpp"
#include "kernels/cuda/collectives.hpp"

namespace moebench {
namespace {

class GpuCopies : public CopyBatch {
 protected:
  GpuCopies(const Route& route, const CopyPlan& plan)
      : CopyBatch(route.ranks(), plan, route.info()), device_(comm::CudaDevice::of(route)) {
    if (device_.nccl() != nullptr) nccl_ranks_ = device_.nccl()->world().ranks_of(ranks());
  }

  comm::CudaDevice& device() const { return device_; }

  /// NCCL's messages with every peer, or only with those on other nodes.
  void exchange(Stream stream, bool remote_only) const {
    NcclComm& nccl = device_.nccl()->world();
    const auto wanted = [&](int peer) { return !remote_only || !ranks().is_neighbour(peer); };
    const auto post = [&](std::size_t slot) {
      for (std::size_t i = 0; i < plan().sources.size(); ++i) {
        const int source = plan().sources[i];
        if (plan().receives(ranks().rank(), slot) && wanted(source))
          nccl.receive(incoming(i, slot).data(), plan().bytes, nccl_ranks_[source], stream);
      }
      for (const int target : plan().targets) {
        if (plan().sends(ranks().rank(), slot) && wanted(target))
          nccl.send(outgoing(slot).data(), plan().bytes, nccl_ranks_[target], stream);
      }
    };
    const std::size_t together = plan().ping_pong ? 1 : plan().slots;
    for (std::size_t first = 0; first < plan().slots; first += together) {
      nccl.group([&] {
        for (std::size_t slot = first; slot < first + together; ++slot) post(slot);
      });
    }
  }

 private:
  comm::CudaDevice& device_;
  std::vector<int> nccl_ranks_;
};

class NcclCopies final : public GpuCopies {
 public:
  NcclCopies(const Route& route, const CopyPlan& plan)
      : GpuCopies(route, plan), memory_(device().allocate(bytes_for(plan, route.info()))) {
    use_memory(memory_.get());
  }

  void run(Stream stream) override { exchange(stream, false); }

 private:
  Buffer memory_;
};

class HostLinkCopies final : public GpuCopies {
 public:
  HostLinkCopies(const Route& route, const CopyPlan& plan)
      : GpuCopies(route, plan),
        gpu_(device().allocate(offset_of(1, 0))),
        host_(allocate_pinned(offset_of(1, 0))) {
    plan.method == CopyMethod::host_to_device ? use_memory(gpu_.get(), host_.get())
                                              : use_memory(host_.get(), gpu_.get());
  }

  void run(Stream stream) override {
    for (std::size_t slot = 0; slot < plan().slots; ++slot)
      device().copy(incoming(0, slot).data(), outgoing(slot).data(), plan().bytes, stream);
  }

 private:
  Buffer gpu_;
  Buffer host_;
};

/// The sender writes into its targets' memory, and its time is the copy's.
class IpcCopies final : public GpuCopies {
 public:
  IpcCopies(const Route& route, const MpiRanks& node, const CopyPlan& plan)
      : GpuCopies(route, plan), memory_(device(), node, bytes_for(plan, route.info())) {
    use_memory(memory_.mine());
    std::vector<std::size_t> offsets(ranks().size());
    for (std::size_t i = 0; i < plan.sources.size(); ++i) {
      offsets[plan.sources[i]] = offset_of(i, 0);
      has_messages_ = has_messages_ || !ranks().is_neighbour(plan.sources[i]);
    }
    offsets = ranks().all_to_all(offsets);
    for (const int target : plan.targets) {
      has_messages_ = has_messages_ || !ranks().is_neighbour(target);
      if (!ranks().is_neighbour(target)) continue;
      copies_.list.push_back({memory_.of(ranks().local_rank(target)) + offsets[target],
                              outgoing(0).data(), plan.bytes, offset_of(0, 1), offset_of(0, 1)});
    }
    copies_.slots = plan.slots;
    // One stream would run its copies one after another.
    const int jobs =
        plan.method == CopyMethod::engine ? copies_.list.count : std::min(copies_.list.count, 1);
    for (int job = has_messages_ ? 0 : 1; job < jobs; ++job) lanes_.push_back(comm::make_stream());
  }

  void run(Stream stream) override {
    for (const auto& lane : lanes_) comm::mark(stream)(lane.get());
    if (has_messages_) exchange(stream, true);
    if (copies_.list.count > 0) copy_to_peers(stream);
    for (const auto& lane : lanes_) comm::mark(lane.get())(stream);
  }

 private:
  void copy_to_peers(Stream stream) const {
    const auto lane = [&](std::size_t job) {
      return job < lanes_.size() ? lanes_[job].get() : stream;
    };
    if (plan().ping_pong) {
      return check_cuda(cuda::ping_pong(stream, memory_.team(), copies_.list.items[0], plan().slots,
                                        plan().sends(ranks().rank(), 0), 1),
                        "the ping-pong kernel");
    }
    if (plan().method == CopyMethod::kernel) {
      const int blocks =
          cuda::blocks_for(copies_.list.count * plan().slots * plan().bytes, device().workers());
      return check_cuda(cuda::copy(lane(0), copies_, blocks), "the copy kernel");
    }
    for (std::size_t slot = 0; slot < plan().slots; ++slot) {
      const std::size_t at = offset_of(0, slot);
      for (int job = 0; job < copies_.list.count; ++job) {
        const cuda::Copy& copy = copies_.list.items.at(job);
        device().copy(copy.to + at, copy.from + at, copy.bytes, lane(job));
      }
    }
  }

  PeerMemory memory_;
  cuda::Copies copies_;
  bool has_messages_ = false;
  std::vector<comm::OwnedStream> lanes_;
};

}  // namespace

std::unique_ptr<CopyBatch> make_nccl_copies(const Route& route, const CopyPlan& plan) {
  return std::make_unique<NcclCopies>(route, plan);
}

std::unique_ptr<CopyBatch> make_ipc_copies(const Route& route, const MpiRanks& node,
                                           const CopyPlan& plan) {
  if (plan.method < CopyMethod::host_to_device)
    return std::make_unique<IpcCopies>(route, node, plan);
  return std::make_unique<HostLinkCopies>(route, plan);
}

}  // namespace moebench
