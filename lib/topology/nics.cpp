#include "topology/nics.hpp"

#include <algorithm>
#include <fstream>
#include <set>

#include "base/system_files.hpp"
#include "base/units.hpp"
#include "topology/machine.hpp"

namespace moebench {
namespace {

namespace fs = std::filesystem;

/// Empty if it cannot be read, as the speed of an interface that is down cannot.
std::string first_word(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

unsigned hex_in(const fs::path& file) {
  unsigned value = 0;
  std::ifstream(file) >> std::hex >> value;
  return value;
}

/// Of a file that counts bits a second in `unit`s, and has -1 for unknown.
double rate_in(const fs::path& file, double unit) {
  return std::max(to_finite(first_word(file)).value_or(0), 0.0) * unit / 8;
}

std::string driver_of(const fs::path& nic) {
  std::error_code error;
  return fs::read_symlink(nic / "device/driver", error).filename();
}

/// Bridges, bonds, tunnels and software RDMA have no device behind them.
bool is_physical(const fs::path& nic) {
  std::error_code error;
  return !is_paravirtual(driver_of(nic)) && fs::exists(nic / "device", error);
}

/// A virtual function repeats the rate of the port that it shares. In a container it may be all
/// that can be seen of that port.
bool repeats_a_port(const fs::path& nic) {
  return !entries_of(nic / "device/physfn" / nic.parent_path().filename()).empty();
}

/// What a device hangs from: devices/pci0000:00/0000:00:01.0 for all that lies below that.
fs::path root_port_of(const fs::path& device) {
  std::error_code error;
  fs::path path = fs::canonical(device, error);
  while (path.has_relative_path() && !path.parent_path().filename().string().starts_with("pci"))
    path = path.parent_path();
  return path;
}

std::vector<fs::path> places_of_gpus(const fs::path& sysfs) {
  std::vector<fs::path> places;
  std::error_code error;
  for (const fs::path& device : entries_of(sysfs / "bus/pci/devices")) {
    if (is_gpu_class(hex_in(device / "class") >> 8U, hex_in(device / "vendor")))
      places.push_back(fs::canonical(device, error));
  }
  std::ranges::sort(places, {}, &fs::path::filename);
  return places;
}

NicPort located(NicPort port, const fs::path& nic) {
  std::error_code error;
  port.place = fs::canonical(nic / "device", error);
  port.numa = static_cast<int>(to_integer(first_word(nic / "device/numa_node")).value_or(-1));
  return port;
}

/// The link is that of the card's Ethernet interface, as libfabric also takes it.
void add_slingshot(const fs::path& sysfs, std::vector<NicPort>& ports) {
  for (const fs::path& nic : entries_of(sysfs / "class/cxi")) {
    if (repeats_a_port(nic)) continue;
    NicPort port{.kind = NicKind::slingshot, .device = nic.filename()};
    const std::vector<fs::path> interfaces = entries_of(nic / "device/net");
    if (!interfaces.empty()) {
      if (first_word(interfaces.front() / "carrier") != "1") continue;
      port.bytes_per_second = rate_in(interfaces.front() / "speed", 1e6);
    }
    ports.push_back(located(std::move(port), nic));
  }
}

void add_rdma(const fs::path& sysfs, const std::multiset<fs::path>& gpu_roots,
              std::vector<NicPort>& ports) {
  for (const fs::path& nic : entries_of(sysfs / "class/infiniband")) {
    std::error_code error;
    // Software RDMA names the interface that it runs over as its parent.
    if (!is_physical(nic) || repeats_a_port(nic) || fs::exists(nic / "parent", error)) continue;
    for (const fs::path& port : entries_of(nic / "ports")) {
      // These read "4: ACTIVE" and "200 Gb/sec (4X HDR)".
      if (first_word(port / "state") != "4:") continue;
      const NicKind kind = driver_of(nic) == "efa"                         ? NicKind::efa
                           : first_word(port / "link_layer") == "Ethernet" ? NicKind::roce
                                                                           : NicKind::infiniband;
      ports.push_back(located({.kind = kind,
                               .device = nic.filename(),
                               .number = port.filename(),
                               .bytes_per_second = rate_in(port / "rate", 1e9),
                               .model = first_word(nic / "device/device"),
                               .beside_gpu = gpu_roots.contains(root_port_of(nic / "device"))},
                              nic));
    }
  }
}

void add_ethernet(const fs::path& sysfs, std::vector<NicPort>& ports) {
  for (const fs::path& nic : entries_of(sysfs / "class/net")) {
    if (first_word(nic / "type") == "1" && first_word(nic / "operstate") == "up" &&
        is_physical(nic))
      ports.push_back({.device = nic.filename(), .bytes_per_second = rate_in(nic / "speed", 1e6)});
  }
}

}  // namespace

bool is_paravirtual(std::string_view driver) {
  return driver == "virtio_net" || driver == "vif" || driver == "hv_netvsc" || driver == "vmxnet3";
}

NodeNics read_nics(const fs::path& sysfs) {
  NodeNics nics{.gpu_places = places_of_gpus(sysfs)};
  nics.gpus = nics.gpu_places.size();
  std::multiset<fs::path> gpu_roots;
  for (const fs::path& gpu : nics.gpu_places) gpu_roots.insert(root_port_of(gpu));
  add_slingshot(sysfs, nics.ports);
  add_rdma(sysfs, gpu_roots, nics.ports);
  add_ethernet(sysfs, nics.ports);
  // The shorter first, so that mlx5_10 follows mlx5_9.
  std::ranges::sort(nics.ports, {},
                    [](const NicPort& port) { return std::pair(port.name().size(), port.name()); });
  return nics;
}

}  // namespace moebench
