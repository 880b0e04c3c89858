#include "topology/network.hpp"

#include <algorithm>
#include <fstream>
#include <string>

#include "base/system_files.hpp"
#include "base/units.hpp"

namespace moebench {
namespace {

namespace fs = std::filesystem;

/// Empty if it cannot be read, as the speed of an interface that is down cannot.
std::string first_word(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

/// Bridges, bonds, tunnels and software RDMA have no device behind them. The speed of a
/// paravirtual adapter is whatever its hypervisor made up.
bool is_physical(const fs::path& interface) {
  std::error_code error;
  const fs::path driver = fs::read_symlink(interface / "device/driver", error).filename();
  for (const char* paravirtual : {"virtio_net", "vif", "hv_netvsc", "vmxnet3"}) {
    if (driver == paravirtual) return false;
  }
  return fs::exists(interface / "device", error);
}

NetworkRate rdma_rate(const fs::path& sysfs) {
  NetworkRate rate;
  for (const fs::path& adapter : entries_of(sysfs / "class/infiniband")) {
    std::error_code error;
    // A virtual function repeats the rate of the port that it shares, and software RDMA that of
    // the interface that it names as its parent.
    const bool borrows = fs::exists(adapter / "device/physfn/infiniband", error) ||
                         fs::exists(adapter / "parent", error);
    if (borrows || !is_physical(adapter)) continue;
    for (const fs::path& port : entries_of(adapter / "ports")) {
      // These read "4: ACTIVE" and "200 Gb/sec (4X HDR)".
      if (first_word(port / "state") != "4:") continue;
      const double bytes = to_finite(first_word(port / "rate")).value_or(0) * 1e9 / 8;
      rate = {rate.host + bytes, std::max(rate.port, bytes)};
    }
  }
  return rate;
}

NetworkRate ethernet_rate(const fs::path& sysfs) {
  double fastest = 0;
  for (const fs::path& interface : entries_of(sysfs / "class/net")) {
    const bool ethernet = first_word(interface / "type") == "1";
    if (!ethernet || !is_physical(interface) || first_word(interface / "operstate") != "up")
      continue;
    fastest = std::max(fastest, to_finite(first_word(interface / "speed")).value_or(0) * 1e6);
  }
  return {fastest / 8, fastest / 8};
}

}  // namespace

std::optional<NetworkRate> network_rate(const fs::path& sysfs) {
  NetworkRate rate = rdma_rate(sysfs);
  if (rate.host <= 0) rate = ethernet_rate(sysfs);
  return rate.host > 0 ? std::optional(rate) : std::nullopt;
}

}  // namespace moebench
