#pragma once

#include <optional>

#include "bench/context.hpp"

namespace moebench {

/// Every rank's text. Collective.
std::vector<std::string> gather_texts(const MpiRanks& world, const std::string& own);

/// Each node's switches, from a topology.conf or else from Slurm's variables; empty where unknown.
/// The rank's own go into its environment. Collective.
std::vector<std::string> switches_of_nodes(const Context& context,
                                           const std::optional<std::string>& topology_file);

/// For each rank, the position of its NIC among those that its node uses, or -1. A node that lacks
/// some takes the positions of a full node with the same names. `nics` has each rank's.
std::vector<int> rails_of(std::span<const std::string> nics, std::span<const int> node_of);

/// The back end by which the network is judged under load: the baseline, on GPUs if there are any.
const Backend& network_backend(const Context& context);

/// What each rank's traffic passes, and what that is built for.
class Wiring {
 public:
  /// The rank's NIC goes into its environment. Collective.
  explicit Wiring(const Context& context);

  /// Adds the rails and the line rates of the link between this rank and `peer`.
  void describe(const Backend& backend, int peer, Facts& facts) const;

 private:
  struct Port {
    double bytes_per_second;
    int rail;
    bool sockets;
    bool is_virtual;
  };

  const Context& context_;
  /// By back end, and then by rank.
  std::map<std::string, std::vector<Port>> ports_;
  /// The system's; 0 or NaN if unknown.
  double network_gbs_ = 0;
  double nvlink_gbs_ = 0;
};

}  // namespace moebench
