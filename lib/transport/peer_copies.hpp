#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/names.hpp"
#include "device/queue.hpp"

namespace moebench {

/// How bytes are copied, on a back end that has several ways. The last two involve one rank.
enum class CopyRoute { only, engine, kernel, host_to_device, device_to_host };

inline constexpr auto copy_route_names =
    std::to_array<Name<CopyRoute>>({{CopyRoute::engine, "engine"},
                                    {CopyRoute::kernel, "kernel"},
                                    {CopyRoute::host_to_device, "host_to_device"},
                                    {CopyRoute::device_to_host, "device_to_host"}});

constexpr bool involves_host(CopyRoute route) { return route >= CopyRoute::host_to_device; }

/// One rank's edges of a pattern of copies. It sends the same buffer to all of its targets.
struct CopyPlan {
  std::vector<int> sources;
  std::vector<int> targets;
  std::size_t bytes = 0;
  /// Copies in a batch, each with buffers of its own.
  std::size_t slots = 1;
  /// Two ranks take turns, each waiting for the other's message: `first` sends the even slots and
  /// its peer the odd ones. Otherwise all copies of a batch are started together.
  bool ping_pong = false;
  int first = 0;
  CopyRoute route = CopyRoute::only;

  std::size_t buffers() const { return slots * (sources.size() + (targets.empty() ? 0 : 1)); }
  bool sends(int rank, std::size_t slot) const {
    return !targets.empty() && (!ping_pong || (slot % 2 == 0) == (rank == first));
  }
  bool receives(int rank, std::size_t slot) const { return !ping_pong || !sends(rank, slot); }
};

/// Copies between ranks on one back end.
class PeerCopies {
 public:
  virtual ~PeerCopies() = default;

  /// Device memory. `source` indexes the plan's sources.
  virtual std::span<std::byte> outgoing(std::size_t slot) const = 0;
  virtual std::span<std::byte> incoming(std::size_t source, std::size_t slot) const = 0;
  /// Queues the whole batch. Once it has ended on every rank, all data has arrived. Collective.
  virtual void run(Queue& queue) = 0;
};

}  // namespace moebench
