#include "gpu/cuda_backends.hpp"

#include "gpu/collectives.hpp"
#include "gpu/copies.hpp"
#include "gpu/moe.hpp"
#include "gpu/peer_memory.hpp"
#include "transport/mpi_collective.hpp"
#include "transport/mpi_reduction.hpp"

namespace moebench {
namespace {

class CudaBackend : public Backend {
 public:
  CudaBackend(BackendKind kind, const GpuContext& context) : kind_(kind), context_(context) {}

  std::string name() const override { return name_in(backend_names, kind_); }
  CudaDevice& device() const override { return *context_.device; }
  const GpuLimits* gpu_limits() const override { return &context_.limits; }
  bool peer_access(const MpiRanks& comm, int one, int other) const override {
    return Backend::peer_access(comm, one, other) &&
           context_.peer_access[comm.world_ranks()[one == comm.rank() ? other : one]];
  }

  Manner manner(Usage usage) const override {
    const GpuSettings& settings = context_.settings;
    const bool queued = never_waits(usage);
    Manner manner{.launch = {.graph = queued && settings.graph}};
    manner.launch.gated = manner.launch.graph || (queued && usage.work == Work::copies);
    manner.axes["graph"] = manner.launch.graph ? "1" : "0";
    if (settings.graph && !queued) manner.note = "not a graph, since the host takes part";
    if (kind_ == BackendKind::nccl && !manner.launch.gated && manner.note.empty() &&
        nccl_launches_from_threads()) {
      manner.note =
          "each call starts a thread in NCCL; NCCL_COMM_BLOCKING=1 compares with nccl-tests";
    }
    if (settings.blocks > 0) manner.axes["blocks"] = std::to_string(context_.blocks);
    if (usage.work == Work::moe) manner.facts["workers"] = context_.blocks;
    if (settings.register_buffers && calls_nccl_collective(usage)) manner.axes["register"] = "1";
    return manner;
  }

 protected:
  const GpuContext& context() const { return context_; }
  /// Whether the host only queues the work, so that it can be held back or captured.
  virtual bool never_waits(Usage usage) const = 0;
  virtual bool calls_nccl_collective(Usage /*usage*/) const { return false; }

 private:
  BackendKind kind_;
  const GpuContext& context_;
};

class CudaMpiBackend final : public CudaBackend {
 public:
  using CudaBackend::CudaBackend;

  std::unique_ptr<MoeExchange> make_moe(MpiRanks& comm, const MoeProblem& problem) const override {
    return make_library_moe(device(), comm, nullptr, problem, context().blocks);
  }
  MemoryNeed moe_need(const MpiRanks& /*comm*/, const MoeProblem& problem) const override {
    return library_moe_need(problem);
  }
  std::unique_ptr<CollectiveRunner> make_collective(MpiRanks& comm, const Collective& call,
                                                    std::size_t slots) const override {
    CudaDevice& gpu = device();
    return make_mpi_collective(
        comm, call, slots, INT_MAX,
        {[&gpu](std::size_t bytes) { return gpu.allocate(bytes); },
         [&gpu](std::byte* to, const std::byte* from, std::size_t bytes) {
           gpu.main_queue().copy(to, from, bytes);
           gpu.main_queue().synchronize();
         },
         [&gpu](std::byte* sums, std::size_t count, Dtype dtype, int divisor) {
           gpu.divide(gpu.main_queue(), sums, count, dtype, divisor);
           gpu.main_queue().synchronize();
         }});
  }
  MemoryNeed collective_need(const Collective& call, std::size_t slots,
                             std::size_t /*node_ranks*/) const override {
    // Many MPI libraries reduce in a copy of both operands on the host.
    return {.private_bytes = reduces(call.op) ? 2 * static_cast<double>(call.size_bytes) : 0,
            .gpu_bytes = mpi_collective_need(call, slots).total()};
  }
  std::string collective_note(const Collective& call) const override {
    return reduces(call.op) ? MpiReduction::label(call.dtype, call.redop) : "";
  }
  std::unique_ptr<PeerCopies> make_copies(MpiRanks& comm, const CopyPlan& plan) const override {
    return make_library_copies(device(), comm, nullptr, plan);
  }
  MemoryNeed copies_need(const CopyPlan& plan, std::size_t /*node_ranks*/) const override {
    return library_copies_need(plan);
  }

  Manner manner(Usage usage) const override {
    Manner manner = CudaBackend::manner(usage);
    if (usage.work == Work::waiting)
      manner.note = "MPI knows no streams, so starting a call blocks the host";
    return manner;
  }

 private:
  bool never_waits(Usage /*usage*/) const override { return false; }
};

class NcclBackend : public CudaBackend {
 public:
  using CudaBackend::CudaBackend;

  std::unique_ptr<MoeExchange> make_moe(MpiRanks& comm, const MoeProblem& problem) const override {
    return make_library_moe(device(), comm, &nccl().of(comm), problem, context().blocks);
  }
  MemoryNeed moe_need(const MpiRanks& /*comm*/, const MoeProblem& problem) const override {
    return library_moe_need(problem);
  }
  std::unique_ptr<CollectiveRunner> make_collective(MpiRanks& comm, const Collective& call,
                                                    std::size_t slots) const override {
    return make_nccl_collective(device(), nccl().of(comm), comm.rank(), call, slots,
                                context().settings.register_buffers);
  }
  MemoryNeed collective_need(const Collective& call, std::size_t slots,
                             std::size_t /*node_ranks*/) const override {
    return {.gpu_bytes = static_cast<double>(collective_bytes(call, slots))};
  }
  std::string collective_note(const Collective& call) const override {
    return nccl_collective_note(call);
  }
  std::unique_ptr<PeerCopies> make_copies(MpiRanks& comm, const CopyPlan& plan) const override {
    return make_library_copies(device(), comm, &nccl().world(), plan);
  }
  MemoryNeed copies_need(const CopyPlan& plan, std::size_t /*node_ranks*/) const override {
    return library_copies_need(plan);
  }

 protected:
  NcclComms& nccl() const { return *context().nccl; }
  bool never_waits(Usage usage) const override {
    return usage.work == Work::collective || usage.work == Work::copies;
  }
  bool calls_nccl_collective(Usage usage) const override {
    return usage.work == Work::collective || usage.work == Work::waiting;
  }
};

/// Peer memory inside a node, and NCCL beyond it.
class IpcBackend final : public NcclBackend {
 public:
  using NcclBackend::NcclBackend;

  std::unique_ptr<MoeExchange> make_moe(MpiRanks& comm, const MoeProblem& problem) const override {
    return make_ipc_moe(device(), comm, nccl().of(comm), problem, context().blocks);
  }
  MemoryNeed moe_need(const MpiRanks& comm, const MoeProblem& problem) const override {
    return ipc_moe_need(comm, problem);
  }
  std::unique_ptr<CollectiveRunner> make_collective(MpiRanks& comm, const Collective& call,
                                                    std::size_t slots) const override {
    if (comm.nodes() > 1) return NcclBackend::make_collective(comm, call, slots);
    return make_ipc_collective(device(), comm, call, slots, context().blocks);
  }
  MemoryNeed collective_need(const Collective& call, std::size_t slots,
                             std::size_t /*node_ranks*/) const override {
    return PeerMemory::need(collective_bytes(call, slots));
  }
  std::string collective_note(const Collective& /*call*/) const override { return {}; }
  std::unique_ptr<PeerCopies> make_copies(MpiRanks& comm, const CopyPlan& plan) const override {
    return make_ipc_copies(device(), comm, nccl().world(), plan, context().blocks);
  }
  MemoryNeed copies_need(const CopyPlan& plan, std::size_t /*node_ranks*/) const override {
    return ipc_copies_need(plan);
  }
  std::vector<CopyRoute> copy_routes() const override { return values_in(copy_route_names); }

  Manner manner(Usage usage) const override {
    Manner manner = CudaBackend::manner(usage);
    if (calls_nccl_collective(usage))
      manner.note = "a collective over several nodes runs as on nccl";
    return manner;
  }

 private:
  bool never_waits(Usage usage) const override {
    return NcclBackend::never_waits(usage) || (usage.work == Work::moe && usage.one_node);
  }
  bool calls_nccl_collective(Usage usage) const override {
    return !usage.one_node && NcclBackend::calls_nccl_collective(usage);
  }
};

}  // namespace

std::unique_ptr<Backend> make_cuda_backend(BackendKind kind, const GpuContext& context) {
  if (kind == BackendKind::nccl) return std::make_unique<NcclBackend>(kind, context);
  if (kind == BackendKind::ipc) return std::make_unique<IpcBackend>(kind, context);
  return std::make_unique<CudaMpiBackend>(kind, context);
}

}  // namespace moebench
