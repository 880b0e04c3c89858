#pragma once

#include <span>
#include <string>
#include <vector>

#include "topology/nics.hpp"

namespace moebench {

/// Bytes a second, one way; NaN if unknown.
struct NetworkRate {
  /// Over all ports, and of the fastest, which is what a single pair of ranks can count on.
  double host = 0;
  double port = 0;
};

/// The ports that carry a job's traffic, and so not those for storage or management.
struct Network {
  NetworkRate rate;
  /// The ports that were counted, and the other ports of a fabric.
  std::vector<std::string> counted;
  std::vector<std::string> left_out;
  /// Why there is no rate although there is a fabric; otherwise empty.
  std::string doubt;
};

/// The variable with which a user chooses among these ports for a job on GPUs or on hosts.
std::string nic_variable(const NodeNics& nics, bool on_gpu);

/// Whether that variable's value, which is empty where unset, lets a rank use the port.
bool list_allows(std::string_view variable, std::string_view setting, const NicPort& port);

/// Why these ports' rates cannot be taken as they are told; empty if they can.
std::string doubt_about(std::span<const NicPort> ports);

/// `settings` has each of the node's ranks' value of that variable, which is empty where unset.
Network choose_network(const NodeNics& nics, bool on_gpu, std::span<const std::string> settings);

/// Such as "mlx5_0:1 mlx5_3:1, but not mlx5_1:1", or "none".
std::string describe_nics(const Network& network);

}  // namespace moebench
