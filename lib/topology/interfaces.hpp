#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace moebench {

/// A network interface that sockets can use.
struct Interface {
  std::string name;
  std::uint32_t address = 0;    ///< IPv4, in the host's byte order.
  double bytes_per_second = 0;  ///< One way, as the driver tells it; 0 if it does not.
  bool is_virtual = false;      ///< It is no card's own port, so its rate is only a claim.
};

/// Those of this process's network namespace that are up and have an address, without loopback.
std::vector<Interface> read_interfaces();

}  // namespace moebench
