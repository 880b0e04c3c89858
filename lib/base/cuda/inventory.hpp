#pragma once

#include <cuda_runtime_api.h>

#include <string>
#include <vector>

#include "base/mpi/mpi_ranks.hpp"
#include "base/visible_gpu.hpp"

// What can be learnt of the GPUs before any is used. Every reason and finding is alike on all
// ranks, and empty if there is none.
namespace moebench {

struct GpuSearch {
  std::vector<VisibleGpu> visible;
  /// Why some rank has no GPU.
  std::string obstacle;
  /// Set on a rank whose driver is too old for this build.
  std::string outdated;
};

/// Collective.
GpuSearch search_gpus(const MpiRanks& world);

struct GpuInventory {
  /// Each rank's.
  std::vector<VisibleGpu> gpus;
  /// For each rank, whether its GPU and this rank's can reach each other's memory.
  std::vector<bool> peer_access;
  /// Two ranks on one GPU.
  std::string sharing;
  /// The ranks on this rank's GPU, itself among them.
  int users = 1;
  /// Two ranks of a host that are hidden from each other or have no peer access.
  std::string host_gap;
  /// Why some node's ranks cannot all work in each other's memory.
  std::string node_gap;
  /// Each rank's NVLink domain, named by its first rank. A domain may span hosts. GPUs that are in
  /// no fabric have their node for a domain, which is their host unless that was cut.
  std::vector<int> domain_of;
};

/// This rank uses the `ordinal`th of its `visible` GPUs. Collective.
GpuInventory take_inventory(const MpiRanks& world, const MpiRanks& hosts,
                            const std::vector<VisibleGpu>& visible, int ordinal);

VisibleGpu identify_gpu(int ordinal);
cudaDeviceProp properties_of(int ordinal);
/// "13.0".
std::string cuda_driver_version();
std::string cuda_runtime_version();

}  // namespace moebench
