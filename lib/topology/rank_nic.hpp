#pragma once

#include <map>
#include <span>
#include <string>

#include "topology/interfaces.hpp"
#include "topology/nics.hpp"

namespace moebench {

/// What decides which NIC a rank's traffic takes.
struct NicUser {
  /// Otherwise MPI sends it.
  bool by_nccl = false;
  /// Empty where the data is on the host.
  std::string gpu_bus_id;
  int numa = -1;
  std::map<std::string, std::string> variables;
};

struct RankNic {
  /// Joined by commas where the library may use several; empty if there is none.
  std::string names;
  /// Of one port, one way; 0 if unknown.
  double bytes_per_second = 0;
  bool sockets = false;
  bool is_virtual = false;
};

/// The libraries do not say which NIC they take, so this follows their rules: among those that the
/// rank's variables allow, the nearest to its GPU or its CPUs, and the fastest of those.
RankNic nic_of_rank(const NodeNics& nics, std::span<const Interface> interfaces,
                    const NicUser& user);

}  // namespace moebench
