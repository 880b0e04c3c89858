#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace moebench {

/// `roce` is any RDMA over Ethernet, and `tcp` an Ethernet interface as sockets use it.
enum class NicKind { slingshot, efa, infiniband, roce, tcp };

/// A physical port that is up.
struct NicPort {
  NicKind kind = NicKind::tcp;
  std::string device;
  std::string number;           ///< Empty unless it is an RDMA port.
  double bytes_per_second = 0;  ///< One way, as the driver tells it; 0 if it does not.
  std::string model;            ///< Its PCI device id.
  bool beside_gpu = false;      ///< It shares a PCIe switch with one.
  std::filesystem::path place;  ///< In sysfs, below the PCIe switches that lead to it.
  int numa = -1;

  /// Such as "mlx5_0:1", "cxi0" or "eth0".
  std::string name() const { return number.empty() ? device : device + ':' + number; }
};

struct NodeNics {
  std::vector<NicPort> ports;  ///< By name.
  std::size_t gpus = 0;
  std::vector<std::filesystem::path> gpu_places;  ///< In bus order.
};

/// Whether the speed that this driver tells is whatever a hypervisor made up.
bool is_paravirtual(std::string_view driver);

NodeNics read_nics(const std::filesystem::path& sysfs = "/sys");

}  // namespace moebench
