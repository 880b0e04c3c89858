#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "device/device.hpp"
#include "transport/collective.hpp"
#include "transport/moe_exchange.hpp"
#include "transport/peer_copies.hpp"
#include "transport/shared_window.hpp"

namespace moebench {

enum class BackendKind { mpi, shm, nccl, cuda_mpi, ipc };

inline constexpr auto backend_names =
    std::to_array<Name<BackendKind>>({{BackendKind::mpi, "mpi"},
                                      {BackendKind::shm, "shm"},
                                      {BackendKind::nccl, "nccl"},
                                      {BackendKind::cuda_mpi, "cuda-mpi"},
                                      {BackendKind::ipc, "ipc"}});

constexpr bool uses_gpu(BackendKind kind) { return kind >= BackendKind::nccl; }

/// What a case asks of a back end. In `waiting`, the host's calls around a collective are timed.
enum class Work { waiting, collective, copies, moe };

struct Usage {
  Work work = Work::waiting;
  /// Whether the case's ranks all share a node.
  bool one_node = true;
};

/// How a back end does a kind of work, and what its cases must say about that.
struct Manner {
  Launch launch;
  std::map<std::string, std::string> axes;
  std::map<std::string, double> facts;
  std::string note;
};

/// What bounds the speed of one rank's GPU. Rates are bytes a second one way, and NaN if unknown.
struct GpuLimits {
  double memory_rate = 0;
  double cache_bytes = 0;
  /// Over all of its links together.
  double link_rate = 0;
  /// To each rank of the run.
  std::vector<double> pair_rates;
  /// Figures of the host's links, for the tables of `p2p`.
  std::map<std::string, double> link_facts;
};

/// A device and a route between ranks. Benchmarks are written against this alone.
///
/// The make functions are collective, and their communicator outlives the result. `node_ranks` is
/// how many ranks of that communicator share this rank's node.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string name() const = 0;
  virtual Device& device() const = 0;
  /// Null on the host.
  virtual const GpuLimits* gpu_limits() const { return nullptr; }
  virtual Manner manner(Usage /*usage*/) const { return {}; }

  virtual std::unique_ptr<MoeExchange> make_moe(MpiRanks& comm,
                                                const MoeProblem& problem) const = 0;
  virtual MemoryNeed moe_need(const MpiRanks& comm, const MoeProblem& problem) const = 0;

  virtual std::unique_ptr<CollectiveRunner> make_collective(MpiRanks& comm, const Collective& call,
                                                            std::size_t slots) const = 0;
  virtual MemoryNeed collective_need(const Collective& call, std::size_t slots,
                                     std::size_t node_ranks) const = 0;
  /// What a reader of the result should know of how it was made; usually empty.
  virtual std::string collective_note(const Collective& /*call*/) const { return {}; }

  virtual std::unique_ptr<PeerCopies> make_copies(MpiRanks& comm, const CopyPlan& plan) const = 0;
  virtual MemoryNeed copies_need(const CopyPlan& plan, std::size_t node_ranks) const = 0;
  virtual std::vector<CopyRoute> copy_routes() const { return {CopyRoute::only}; }
  /// Whether two ranks of `comm` can reach each other's memory of this kind.
  virtual bool peer_access(const MpiRanks& comm, int one, int other) const {
    return comm.node_of()[one] == comm.node_of()[other];
  }
};

/// The back ends of a run.
struct Backends {
  struct Absent {
    std::string name;
    std::string reason;
  };
  std::vector<std::unique_ptr<Backend>> present;
  std::vector<Absent> absent;
};

/// Where the CUDA back ends come from. It outlives them.
class GpuBackends {
 public:
  virtual ~GpuBackends() = default;
  /// Why that back end cannot run, alike on all ranks; empty if it can.
  virtual std::string obstacle(BackendKind kind) const = 0;
  virtual std::unique_ptr<Backend> make(BackendKind kind) = 0;
};

/// The back ends that `--backend` names; all of them if it names none.
std::vector<BackendKind> wanted_backends(const std::vector<std::string>& names);

/// With no `names`, every back end that can run. A named one that cannot is an InputError.
/// `host` outlives the result.
Backends make_backends(const std::vector<std::string>& names, Device& host,
                       const HostTraits& traits, GpuBackends* gpus = nullptr);

/// The versions of what the host back ends are built on, by name.
std::vector<std::pair<std::string, std::string>> backend_versions();

}  // namespace moebench
