#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <string>
#include <vector>

#include "base/host_memory.hpp"
#include "base/mpi/mpi_ranks.hpp"
#include "measure/device/free_memory.hpp"

namespace moebench {

/// Tells, before anything is allocated, whether the ranks of each host fit in it.
class MemoryBudget {
 public:
  /// `host` holds the ranks of `world` on this host. `gpu_bytes` are free on this rank's GPU.
  /// Collective.
  MemoryBudget(MpiRanks& world, MpiRanks& host, double gpu_bytes = INFINITY);

  /// Sets aside what every rank of the host will hold throughout the run.
  void reserve(double bytes) { free_ = std::max(free_ - bytes * host_.size(), 0.0); }

  /// For each of this rank's needs, why some host cannot meet it, or "" if all can. Collective.
  std::vector<std::string> shortages(std::span<const MemoryNeed> needs) const;

 private:
  MpiRanks& world_;
  MpiRanks& host_;
  double free_;
  double gpu_bytes_;
};

}  // namespace moebench
