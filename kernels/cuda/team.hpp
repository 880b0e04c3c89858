#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace moebench::cuda {

// Every function of kernels/cuda queues its work on a stream, may be captured in a graph, and
// returns the launch's status. Pointers are device addresses of any alignment that suits their
// elements, and a size of 0 is allowed.
//
// `blocks` is the most thread blocks to use, from 1 to the device's number of SMs. One block of
// any kernel fits an SM, so that the blocks which wait for each other are resident together.

/// The largest NVLink domain. Lists of that length must leave a kernel's parameters within 4 KiB,
/// which is all that there is before CUDA 12.1.
inline constexpr int most_peers = 72;
/// Kernels that wait for peers use no more than this, whatever `blocks` allows.
inline constexpr int most_blocks = 192;

/// Why a kernel gave up, which leaves its outputs undefined, or why it refused a dispatch.
enum class Failure : std::uint16_t {
  none,
  peer_timeout,
  gate_timeout,
  cancelled,
  too_many_tokens,
  unknown_expert,
  too_many_rows
};

struct alignas(4) FailureWord {
  Failure failure = Failure::none;
  /// The team member that was waited for, or that is the cause.
  std::uint16_t peer = 0;
};

/// The bound on every wait of a kernel.
struct Timeout {
  std::uint64_t nanoseconds = 0;
  /// Mapped host memory, zeroed at first. While it holds a failure every wait ends
  /// early, so the host can also cancel with it.
  FailureWord* word = nullptr;
};

/// A block signals its peers on this many independent channels.
inline constexpr int channels = 8;

/// The flags and epochs of one member of a team. They only grow, so a replayed graph works.
struct Signals {
  std::uint64_t epochs[most_blocks];
  std::uint64_t flags[most_blocks][channels][most_peers];
};

/// Ranks that can reach each other's memory. All make the same calls with the same `blocks`, in
/// the same order, and a member's calls do not overlap.
struct Team {
  int rank = 0;
  int size = 1;
  /// Each member's, zeroed before any member's first call.
  std::array<Signals*, most_peers> signals{};
  Timeout timeout;
};

/// Ends once every member's stream has reached its own barrier.
cudaError_t barrier(cudaStream_t stream, const Team& team);

}  // namespace moebench::cuda
