#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "base/mpi/mpi_ranks.hpp"
#include "bench/layer/products/kernels.hpp"
#include "measure/device/device.hpp"
#include "moebench/comm.hpp"

namespace moebench {

/// What bounds the speed of one rank's GPU. Rates are bytes a second one way, and NaN if unknown.
struct GpuLimits {
  double memory_rate = 0;
  double cache_bytes = 0;
  /// Over all of its links together.
  double link_rate = 0;
  /// For each rank of the run: the link's rate, and whether the GPUs reach each other's memory.
  std::vector<double> pair_rates;
  std::vector<bool> peer_access;
  /// As Context::domain_of(); empty if the domains are the hosts.
  std::vector<int> domain_of;
  /// For each rank, whether it is on another node that NVLink reaches.
  std::vector<bool> nvlink_reaches;
  /// False if NCCL is told to use the NICs even there.
  bool nccl_spans_domains = true;
  /// Figures of the host's links, for the tables of `p2p`.
  std::map<std::string, double> link_facts;
  /// Whether some ranks of the run share a GPU.
  bool shared = false;
};

/// A route of the library among all ranks, and the device on which its samples are made and timed.
struct Backend {
  Communicator comm;
  CommOptions options;
  Device& device;
  /// Null on the host.
  const GpuLimits* gpu_limits = nullptr;
  /// Whether to replay samples from a graph where the route allows it.
  bool graph = false;
  /// What `layer` computes with on a GPU; empty on the host.
  std::function<std::unique_ptr<LayerKernels>()> make_gpu_kernels;

  const RouteInfo& route() const { return comm.info(); }
  const std::string& name() const { return route().name; }
  /// The route among a team. Collective over that.
  Communicator among(const MpiRanks& team) const {
    return Communicator(comm).subset(team.handle());
  }
  /// Whether it leaves rows of that type where experts can work on them.
  bool dispatches(Dtype dtype) const {
    return route().moe != Support::none && !route().adapter &&
           std::ranges::count(route().moe_dtypes, dtype) > 0;
  }
  /// Whether the route has made all hosts of an NVLink domain one node.
  bool joins_hosts() const { return comm.choices().contains("node"); }
  /// Whether its copies to a rank on another node go over NVLink, and so through no NIC.
  bool crosses_by_nvlink(int peer) const {
    if (gpu_limits == nullptr || !gpu_limits->nvlink_reaches[peer]) return false;
    const bool by_nccl = route().baseline || (!route().between_nodes.empty() && !joins_hosts());
    return !by_nccl || gpu_limits->nccl_spans_domains;
  }
  /// Whether this rank and another of the `world` can reach each other's memory of this kind.
  bool peer_access(const MpiRanks& world, int peer) const {
    if (!world.is_neighbour(peer)) return joins_hosts() && gpu_limits->nvlink_reaches[peer];
    return gpu_limits == nullptr || gpu_limits->peer_access[peer];
  }
};

/// The back ends of a run.
struct Backends {
  struct Absent {
    const RouteInfo& route;
    std::string reason;
  };
  std::vector<Backend> present;
  std::vector<Absent> absent;

  /// Whether `backend`, one of the present, is its route's first and so has the most blocks.
  bool is_first(const Backend& backend) const {
    return &*std::ranges::find(present, backend.name(), &Backend::name) == &backend;
  }
  bool any_on_gpu() const {
    return std::ranges::any_of(present, [](const Backend& one) { return one.route().on_gpu; });
  }
};

}  // namespace moebench
