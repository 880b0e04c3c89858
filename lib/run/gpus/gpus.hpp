#pragma once

#include <memory>
#include <vector>

#include "bench/backend.hpp"
#include "bench/node/local_gpu.hpp"
#include "record/case.hpp"
#include "run/launch/pinning.hpp"

namespace moebench {

/// The GPUs of a run, from finding them to the back ends on them. Destroying it is collective.
class Gpus {
 public:
  virtual ~Gpus() = default;

  /// In CUDA's order.
  virtual std::vector<VisibleGpu> visible() const = 0;
  /// A back end on the GPU that `pinning` chose. Collective, and throws Refusal if it cannot run.
  virtual Backend make(const CommOptions& options, const Pinning& pinning) = 0;
  /// Once all are made, finds their limits and describes the GPU in `record`. Collective.
  virtual void describe(const Pinning& pinning, RankRecord& record) = 0;
  /// This rank's share of its GPU's. Infinite if no back end was made.
  virtual double free_bytes() const = 0;
};

/// Sets the environment of CUDA and NCCL, with `variables`, but for what the user has set. Call it
/// before MPI_Init, in which a CUDA-aware MPI may already make a context.
void set_gpu_variables(const Texts& variables);

/// Null in a build without CUDA, and where some rank has no GPU. The nodes of `hosts` are the real
/// ones. Both outlive the result. Collective.
std::unique_ptr<Gpus> find_gpus(MpiRanks& world, MpiRanks& hosts);

/// This rank's GPU of that ordinal, or with -1 all that it sees. It needs no other rank.
LocalGpus find_local_gpus(int ordinal, double timeout_seconds);

}  // namespace moebench
