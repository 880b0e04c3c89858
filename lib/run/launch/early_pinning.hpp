#pragma once

#include <span>
#include <vector>

#include "run/launch/gpu_choice.hpp"
#include "run/launch/launcher.hpp"

// MPI_Init chooses a NIC and places its buffers by where the process runs. So a rank goes first to
// where it will probably stay, before it can ask the others. That needs its place on its host,
// which Open MPI, Hydra, Intel MPI, Slurm and Cray PALS provide.
namespace moebench {

/// What the user asked of the pinning.
struct PinOptions {
  Bind bind = Bind::automatic;
  std::size_t threads = 1;
};

/// Where the ranks of one machine belong, given the CPUs that each was `launched` on and the GPUs
/// that each has `seen`. Both pinnings use it, so that they agree.
GpuPlacement plan_ranks(Machine machine, const PinOptions& options,
                        std::span<const std::vector<int>> launched,
                        std::span<const std::vector<VisibleGpu>> seen);

/// Both are empty if the rank was left where it was.
struct EarlyPinning {
  std::vector<int> launched_on;
  std::vector<int> moved_to;
};

/// Pins this process, if the launcher has not but tells its place among the host's ranks.
EarlyPinning pin_early(const Launcher& launcher, const PinOptions& options);

}  // namespace moebench
