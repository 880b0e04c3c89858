#include "bench/node/state.hpp"

#include <sys/utsname.h>

#include <algorithm>
#include <cstdlib>

#include "base/strings.hpp"
#include "base/system_files.hpp"
#include "base/units.hpp"

namespace moebench {
namespace {

using SysfsPath = std::filesystem::path;

std::string sysfs_text(const SysfsPath& file) { return excerpt(trim(first_line(file))); }

/// Adds the number with which a file starts, as "4: ACTIVE" and "200 Gb/sec (4X HDR)" do.
void add_sysfs_number(Facts& readings, const std::string& name, const SysfsPath& file) {
  const std::string text = sysfs_text(file);
  const auto number = to_finite(text.substr(0, text.find_first_of(": ")));
  if (number && *number >= 0) readings[name] += *number;
}

void add_rdma_ports(const SysfsPath& sysfs, std::vector<PartState>& states) {
  std::vector<SysfsPath> nics = entries_of(sysfs / "class/infiniband");
  std::ranges::sort(nics);
  for (const SysfsPath& nic : nics) {
    // Virtual functions come and go with containers, and share the port of their card.
    if (!entries_of(nic / "device/physfn/infiniband").empty()) continue;
    for (const SysfsPath& port : entries_of(nic / "ports")) {
      PartState state{one_line(nic.filename().string() + ':' + port.filename().string()),
                      {{"model", sysfs_text(nic / "hca_type")},
                       {"driver", sysfs_text(nic / "device/driver/module/version")},
                       {"firmware", sysfs_text(nic / "fw_ver")}}};
      add_sysfs_number(state.readings, "port_state", port / "state");
      add_sysfs_number(state.readings, "port_Gbs", port / "rate");
      add_sysfs_number(state.readings, "pcie_width", nic / "device/current_link_width");
      for (const char* counter :
           {"symbol_error", "link_downed", "link_error_recovery", "port_rcv_errors",
            "port_xmit_discards", "local_link_integrity_errors", "port_xmit_wait"}) {
        add_sysfs_number(state.readings, counter, port / "counters" / counter);
      }
      states.push_back(std::move(state));
    }
  }
}

PartState host_state(const Machine& machine, const SysfsPath& sysfs, std::size_t listed_gpus) {
  utsname system{};
  uname(&system);
  PartState state{"host",
                  {{"model", machine.cpu_model},
                   {"driver", system.release},
                   {"firmware", sysfs_text(sysfs / "class/dmi/id/bios_version")}},
                  {{"cores", machine.cores.size()},
                   {"numa_nodes", machine.numa_nodes.size()},
                   // The bus also has those that a cgroup hides.
                   {"gpus", std::max(machine.gpus.size(), listed_gpus)}}};
  for (const NumaNode& node : machine.numa_nodes)
    state.readings["memory_GiB"] += static_cast<double>(node.memory_bytes) / gib;
  for (const SysfsPath& controller : entries_of(sysfs / "devices/system/edac/mc")) {
    add_sysfs_number(state.readings, "ecc_corrected", controller / "ce_count");
    add_sysfs_number(state.readings, "ecc_uncorrected", controller / "ue_count");
  }
  for (const Package& package : machine.packages) {
    if (package.cpus.empty()) continue;
    const SysfsPath cpu = sysfs / "devices/system/cpu" / ("cpu" + std::to_string(package.cpus[0]));
    add_sysfs_number(state.readings, "cpu_throttles",
                     cpu / "thermal_throttle/package_throttle_count");
  }
  return state;
}

}  // namespace

std::vector<PartState> read_node_state(const Machine& machine) {
  const char* moved = std::getenv("MOEBENCH_SYSFS");
  const SysfsPath sysfs = moved != nullptr && *moved != 0 ? moved : "/sys";
  std::vector<PartState> states = read_gpu_states();
  states.insert(states.begin(), host_state(machine, sysfs, states.size()));
  const std::size_t before = states.size();
  add_rdma_ports(sysfs, states);
  states[0].readings["ports"] = static_cast<double>(states.size() - before);
  return states;
}

}  // namespace moebench
