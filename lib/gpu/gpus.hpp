#pragma once

#include <memory>
#include <vector>

#include "base/options.hpp"
#include "record/case.hpp"
#include "run/launch/pinning.hpp"
#include "transport/backend.hpp"

namespace moebench {

std::vector<Option> gpu_options();

struct GpuSettings {
  bool graph = false;
  bool register_buffers = false;
  /// 0 for no limit.
  int blocks = 0;
  double timeout_seconds = 0;
};

/// The GPUs of a run, from finding them to the back ends on them. Destroying it is collective.
class Gpus : public GpuBackends {
 public:
  /// In CUDA's order.
  virtual std::vector<VisibleGpu> visible() const = 0;
  /// Starts the GPU that `pinning` chose and describes it in `record`. Call it before asking for
  /// back ends. The nodes of `hosts` are the real ones. Collective.
  virtual void open(MpiRanks& hosts, const Pinning& pinning, RankRecord& record) = 0;
  /// Infinite without a GPU.
  virtual double free_bytes() const = 0;
};

/// Calls CUDA only if `--backend` allows a back end on it. `world` outlives the result. Collective.
std::unique_ptr<Gpus> find_gpus(const Arguments& arguments, double timeout_seconds,
                                MpiRanks& world);

/// Throws InputError if an option for GPUs was given and none of `backends` uses one.
void require_gpu_for_options(const Arguments& arguments, const Backends& backends);

/// GPUs on which no back end can run, for that reason.
std::unique_ptr<Gpus> no_gpus(std::string reason);

/// As find_gpus(). The build chooses its definition: with CUDA or without.
std::unique_ptr<Gpus> find_cuda_gpus(const std::vector<BackendKind>& wanted,
                                     const GpuSettings& settings, MpiRanks& world);

}  // namespace moebench
