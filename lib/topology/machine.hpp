#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// CPUs and NUMA nodes go by the operating system's numbers, and every list of CPUs is sorted.
namespace moebench {

/// More GPUs, NICs or NUMA nodes than this in a file means that it is not of one node.
inline constexpr std::size_t most_devices = 1024;

struct NumaNode {
  int id = 0;
  std::vector<int> cpus;         ///< Empty for a node of memory alone.
  std::size_t memory_bytes = 0;  ///< 0 if it has none, or if unknown.
};

struct Package {
  int id = 0;
  std::vector<int> cpus;
};

/// A GPU or a NIC.
struct PciDevice {
  int index = 0;  ///< In bus order, as nvidia-smi counts, unless the source numbers its GPUs.
  std::string bus_id;
  std::string name;
  std::vector<int> cpus;  ///< The nearest ones; empty if unknown.
  int numa = -1;          ///< -1 if unknown, or as near to several.
  std::optional<double> pcie_bytes_per_second;
  std::optional<double> port_bytes_per_second;
};

/// What leads from one GPU to another, or to the switches. The ends are positions in `gpus`.
struct GpuLink {
  std::size_t from = 0;
  std::optional<std::size_t> to;  ///< Nothing for a switch.
  double amount = 0;
};

/// One node, with all of its online CPUs, also those that a cgroup withholds.
struct Machine {
  std::vector<NumaNode> numa_nodes;  ///< By id.
  std::string cpu_model;
  std::size_t cache_bytes = 0;  ///< The data caches of all levels together; 0 if unknown.
  std::vector<Package> packages;
  std::vector<std::vector<int>> cores;  ///< Each core's CPUs, with neighbouring cores adjacent.
  std::vector<int> allowed_cpus;        ///< What the cgroup left to whoever described the node.
  bool devices_known = false;           ///< Whether an empty `gpus` means that there are none.
  std::vector<PciDevice> gpus;
  std::vector<PciDevice> nics;
  std::size_t nvswitches = 0;
  std::vector<GpuLink> gpu_bandwidths;  ///< Bytes a second, where hwloc recorded them.
};

/// This node in hwloc's XML, I/O devices included.
std::string live_hwloc_xml();
/// Throws InputError, naming `source_name`, for anything but an hwloc file that can be loaded.
Machine parse_machine(std::string_view hwloc_xml, std::string_view source_name);

/// How many distinct cores `cpus` lie on.
std::size_t cores_in(const Machine& machine, std::span<const int> cpus);
/// The sorted ids of the CPUs' own NUMA nodes. Where several nodes list a CPU, as with HBM or CXL
/// memory, its own is the first of those with the fewest CPUs.
std::vector<int> numa_nodes_of(const Machine& machine, std::span<const int> cpus);
/// The one NUMA node that holds all of `cpus`, or -1.
int sole_numa_node(const Machine& machine, std::span<const int> cpus);

/// One line, such as "AMD EPYC 7763, 1 package, 64 cores, 128 CPUs, 4 NUMA nodes, 256 GiB".
std::string describe_machine(const Machine& machine);

// `pci_class` is a device's class and subclass, such as 0x0302.

inline constexpr unsigned nvidia_vendor = 0x10de;
inline constexpr unsigned amd_vendor = 0x1002;

/// Leaves out the VGA chip of a server's management controller.
constexpr bool is_gpu_class(unsigned pci_class, unsigned vendor) {
  return pci_class == 0x0302 || (pci_class == 0x0300 && vendor == nvidia_vendor) ||
         ((pci_class == 0x0380 || pci_class == 0x1200) && vendor == amd_vendor);
}

/// Older InfiniBand adapters call themselves serial buses.
constexpr bool is_nic_class(unsigned pci_class) {
  return pci_class >> 8U == 0x02 || pci_class == 0x0c06;
}

/// NVSwitches are "other bridges".
constexpr bool is_switch_class(unsigned pci_class) { return pci_class == 0x0680; }

}  // namespace moebench
