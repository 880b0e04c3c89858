#include "gpu/copies.hpp"

#include "base/blocks.hpp"
#include "gpu/peer_memory.hpp"
#include "kernels/cuda/collectives.hpp"

namespace moebench {
namespace {

std::size_t stride_of(const CopyPlan& plan) { return round_up(plan.bytes, 256); }
/// The slots of one source, or the outgoing ones.
std::size_t batch_bytes(const CopyPlan& plan) { return plan.slots * stride_of(plan); }
std::size_t all_bytes(const CopyPlan& plan) { return plan.buffers() * stride_of(plan); }

class GpuCopies : public PeerCopies {
 public:
  std::span<std::byte> outgoing(std::size_t slot) const override {
    return {outgoing_ + slot * stride_of(plan_), plan_.bytes};
  }
  std::span<std::byte> incoming(std::size_t source, std::size_t slot) const override {
    return {incoming_ + source * batch_bytes(plan_) + slot * stride_of(plan_), plan_.bytes};
  }

 protected:
  explicit GpuCopies(CopyPlan plan) : plan_(std::move(plan)) {}

  const CopyPlan& plan() const { return plan_; }
  /// The outgoing buffers follow the incoming ones unless they are given.
  void use_memory(std::byte* incoming, std::byte* outgoing = nullptr) {
    incoming_ = incoming;
    outgoing_ =
        outgoing != nullptr ? outgoing : incoming + plan_.sources.size() * batch_bytes(plan_);
  }

  /// The messages with the peers of `comm` that `by_message` accepts, through `world` or else MPI.
  void exchange(const MpiRanks& comm, NcclComm* world, CudaQueue& queue,
                const std::function<bool(int peer)>& by_message) const {
    Messages mpi(comm.handle());
    const auto post = [&](std::size_t slot) {
      for (std::size_t i = 0; plan_.receives(comm.rank(), slot) && i < plan_.sources.size(); ++i) {
        const int source = plan_.sources[i];
        std::byte* data = incoming(i, slot).data();
        if (!by_message(source)) continue;
        world != nullptr ? world->receive(data, plan_.bytes, comm.world_ranks()[source], queue)
                         : mpi.receive(data, plan_.bytes, source);
      }
      for (const int target : plan_.targets) {
        const std::byte* data = outgoing(slot).data();
        if (!plan_.sends(comm.rank(), slot) || !by_message(target)) continue;
        world != nullptr ? world->send(data, plan_.bytes, comm.world_ranks()[target], queue)
                         : mpi.send(data, plan_.bytes, target);
      }
    };
    if (world == nullptr) queue.synchronize();
    const std::size_t together = plan_.ping_pong ? 1 : plan_.slots;
    for (std::size_t first = 0; first < plan_.slots; first += together) {
      const auto post_all = [&] {
        for (std::size_t slot = first; slot < first + together; ++slot) post(slot);
      };
      world != nullptr ? world->group(post_all) : post_all();
      mpi.wait_all();
    }
  }

 private:
  CopyPlan plan_;
  std::byte* incoming_ = nullptr;
  std::byte* outgoing_ = nullptr;
};

class LibraryCopies final : public GpuCopies {
 public:
  LibraryCopies(CudaDevice& device, MpiRanks& comm, NcclComm* world, const CopyPlan& plan)
      : GpuCopies(plan), comm_(comm), world_(world), memory_(device.allocate(all_bytes(plan))) {
    use_memory(memory_.get());
  }

  void run(Queue& queue) override {
    exchange(comm_, world_, CudaQueue::of(queue), [](int /*peer*/) { return true; });
  }

 private:
  MpiRanks& comm_;
  NcclComm* world_;
  Buffer memory_;
};

class HostLinkCopies final : public GpuCopies {
 public:
  HostLinkCopies(CudaDevice& device, const CopyPlan& plan)
      : GpuCopies(plan),
        gpu_(device.allocate(batch_bytes(plan))),
        host_(allocate_pinned(batch_bytes(plan))) {
    plan.route == CopyRoute::host_to_device ? use_memory(gpu_.get(), host_.get())
                                            : use_memory(host_.get(), gpu_.get());
  }

  void run(Queue& queue) override {
    for (std::size_t slot = 0; slot < plan().slots; ++slot)
      CudaQueue::of(queue).copy(incoming(0, slot).data(), outgoing(slot).data(), plan().bytes);
  }

 private:
  Buffer gpu_;
  Buffer host_;
};

/// The sender writes into its targets' memory, and its time is the copy's.
class IpcCopies final : public GpuCopies {
 public:
  IpcCopies(CudaDevice& device, MpiRanks& comm, NcclComm& world, const CopyPlan& plan, int blocks)
      : GpuCopies(plan),
        comm_(comm),
        world_(world),
        blocks_(blocks),
        memory_(device, comm, all_bytes(plan)) {
    use_memory(memory_.mine());
    std::vector<std::size_t> offsets(comm.size());
    for (std::size_t i = 0; i < plan.sources.size(); ++i) {
      offsets[plan.sources[i]] = i * batch_bytes(plan);
      has_messages_ = has_messages_ || is_remote(plan.sources[i]);
    }
    offsets = comm.all_to_all(offsets);
    for (const int target : plan.targets) {
      has_messages_ = has_messages_ || is_remote(target);
      if (is_remote(target)) continue;
      copies_.list.push_back({memory_.of(comm.local_rank(target)) + offsets[target],
                              outgoing(0).data(), plan.bytes, stride_of(plan), stride_of(plan)});
    }
    copies_.slots = plan.slots;
    // One stream would run its copies one after another.
    const int jobs =
        plan.route == CopyRoute::engine ? copies_.list.count : std::min(copies_.list.count, 1);
    for (int job = has_messages_ ? 0 : 1; job < jobs; ++job) lanes_.push_back(device.make_queue());
  }

  void run(Queue& any_queue) override {
    CudaQueue& queue = CudaQueue::of(any_queue);
    for (const auto& lane : lanes_) CudaQueue::of(*lane).follow(queue);
    if (has_messages_)
      exchange(comm_, &world_, queue, [this](int peer) { return is_remote(peer); });
    if (copies_.list.count > 0) copy_to_peers(queue);
    for (const auto& lane : lanes_) queue.follow(CudaQueue::of(*lane));
  }

 private:
  bool is_remote(int peer) const { return comm_.node_of()[peer] != comm_.node(); }

  void copy_to_peers(CudaQueue& queue) const {
    const auto lane = [&](std::size_t job) -> CudaQueue& {
      return job < lanes_.size() ? CudaQueue::of(*lanes_[job]) : queue;
    };
    if (plan().ping_pong) {
      return check_cuda(cuda::ping_pong(queue.stream(), memory_.team(), copies_.list.items[0],
                                        plan().slots, plan().sends(comm_.rank(), 0), 1),
                        "the ping-pong kernel");
    }
    if (plan().route == CopyRoute::kernel) {
      const int blocks =
          cuda::blocks_for(copies_.list.count * plan().slots * plan().bytes, blocks_);
      return check_cuda(cuda::copy(lane(0).stream(), copies_, blocks), "the copy kernel");
    }
    for (std::size_t at = 0; at < batch_bytes(plan()); at += stride_of(plan())) {
      for (int job = 0; job < copies_.list.count; ++job) {
        const cuda::Copy& copy = copies_.list.items.at(job);
        lane(job).copy(copy.to + at, copy.from + at, copy.bytes);
      }
    }
  }

  MpiRanks& comm_;
  NcclComm& world_;
  int blocks_;
  PeerMemory memory_;
  cuda::Copies copies_;
  bool has_messages_ = false;
  std::vector<std::unique_ptr<Queue>> lanes_;
};

}  // namespace

std::unique_ptr<PeerCopies> make_library_copies(CudaDevice& device, MpiRanks& comm, NcclComm* world,
                                                const CopyPlan& plan) {
  return std::make_unique<LibraryCopies>(device, comm, world, plan);
}

MemoryNeed library_copies_need(const CopyPlan& plan) {
  return {.gpu_bytes = static_cast<double>(all_bytes(plan))};
}

std::unique_ptr<PeerCopies> make_ipc_copies(CudaDevice& device, MpiRanks& comm, NcclComm& world,
                                            const CopyPlan& plan, int blocks) {
  if (involves_host(plan.route)) return std::make_unique<HostLinkCopies>(device, plan);
  return std::make_unique<IpcCopies>(device, comm, world, plan, blocks);
}

MemoryNeed ipc_copies_need(const CopyPlan& plan) {
  if (!involves_host(plan.route)) return PeerMemory::need(all_bytes(plan));
  const auto bytes = static_cast<double>(batch_bytes(plan));
  return {.private_bytes = bytes, .gpu_bytes = bytes};
}

}  // namespace moebench
