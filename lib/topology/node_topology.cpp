#include "topology/node_topology.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "base/statistics.hpp"
#include "topology/nccl_xml.hpp"
#include "topology/smi_matrix.hpp"

namespace moebench {
namespace {

using Matrix = std::vector<std::vector<double>>;

Matrix pair_matrix(std::size_t gpus, std::span<const GpuLink> links) {
  Matrix matrix(gpus, std::vector<double>(gpus));
  std::vector<double> to_switches(gpus);
  for (const GpuLink& link : links) {
    (link.to ? matrix[link.from][*link.to] : to_switches[link.from]) += link.amount;
  }
  for (std::size_t from = 0; from < gpus; ++from) {
    for (std::size_t to = 0; to < gpus; ++to) {
      if (from != to) matrix[from][to] += std::min(to_switches[from], to_switches[to]);
    }
  }
  return matrix;
}

std::optional<double> median_of_positive(const Matrix& rows) {
  std::vector<double> values;
  for (const auto& row : rows) values.insert(values.end(), row.begin(), row.end());
  std::erase(values, 0.0);
  if (values.empty()) return std::nullopt;
  return Distribution(values).median();
}

bool reach_a_switch(std::span<const GpuLink> links) {
  return std::ranges::any_of(links, [](const GpuLink& link) { return !link.to; });
}

void count_links(NodeTopology& topology, std::span<const GpuLink> links) {
  topology.links.matrix = pair_matrix(topology.machine.gpus.size(), links);
  topology.links.links_per_gpu_pair = median_of_positive(topology.links.matrix).value_or(0);
  topology.links.switched = reach_a_switch(links);
}

void note_other_gpu_count(NodeTopology& topology, std::string_view source_name, std::size_t gpus,
                          std::size_t others) {
  if (gpus == others) return;
  topology.notes.push_back(
      fmt::format("{} lists {}, but another source lists {}; check that they show the same node.",
                  source_name, counted(gpus, "GPU"), others));
}

/// NCCL's devices replace hwloc's, since its links are between them, but keep what hwloc adds.
void adopt_devices(std::vector<PciDevice>& known, std::vector<PciDevice> devices) {
  if (devices.empty()) return;
  for (PciDevice& device : devices) {
    for (const PciDevice& same : known) {
      if (same.bus_id != device.bus_id) continue;
      if (device.name.empty()) device.name = same.name;
      device.cpus = same.cpus;
      device.numa = same.numa;
    }
  }
  known = std::move(devices);
}

void add_nccl(NodeTopology& topology, const TopologyText& source) {
  const NcclTopology nccl = parse_nccl_xml(source.text, source.name);
  Machine& machine = topology.machine;
  if (machine.cores.empty()) {
    machine = nccl.machine;
  } else {
    if (machine.devices_known && nccl.machine.devices_known) {
      note_other_gpu_count(topology, source.name, nccl.machine.gpus.size(), machine.gpus.size());
    }
    machine.devices_known |= nccl.machine.devices_known;
    if (!nccl.machine.gpus.empty()) machine.gpu_bandwidths.clear();
    adopt_devices(machine.gpus, nccl.machine.gpus);
    adopt_devices(machine.nics, nccl.machine.nics);
  }
  const auto note = [&](const std::string& text) {
    topology.notes.push_back(source.name + " " + text);
  };
  for (const auto& oddity : nccl.oddities) topology.notes.push_back(oddity.second);
  if (nccl.hosts > 1) note(fmt::format("covers {} hosts; this is the first.", nccl.hosts));
  if (!nccl.dumped) {
    note(fmt::format(
        "is an input for NCCL, not its dump, and does not tell {}.",
        nccl.machine.devices_known ? "how the GPUs are linked" : "which devices are GPUs"));
    return;
  }
  topology.links.directed_xml_entries = nccl.link_entries;
  if (nccl.stray_entries > 0) {
    note(fmt::format(
        "has link entries that lead to the GPU itself or to an unlisted one ({} of {}); "
        "they are not counted.",
        nccl.stray_entries, nccl.link_entries));
  }
  // With stray entries alone, links exist but their pairs are unknown.
  if (machine.gpus.size() > 1 && (nccl.stray_entries == 0 || !nccl.links.empty())) {
    count_links(topology, nccl.links);
  }
}

/// Adds what the other sources left unknown.
void add_smi_matrix(NodeTopology& topology, const TopologyText& source) {
  const SmiMatrix smi = parse_smi_matrix(source.text, source.name);
  Machine& machine = topology.machine;
  const std::size_t gpus = smi.machine.gpus.size();
  if (smi.matrices > 1) {
    topology.notes.push_back(
        fmt::format("{} holds {} matrices; this is the first.", source.name, smi.matrices));
  }
  if (machine.devices_known) note_other_gpu_count(topology, source.name, gpus, machine.gpus.size());
  machine.devices_known = true;
  if (machine.cores.empty()) {
    machine.numa_nodes = smi.machine.numa_nodes;
    machine.cores = smi.machine.cores;
    machine.allowed_cpus = smi.machine.allowed_cpus;
  }
  if (machine.nics.empty()) machine.nics = smi.machine.nics;
  if (topology.links.links_per_gpu_pair) return;
  if (machine.gpus.size() != gpus) {
    machine.gpus = smi.machine.gpus;
    machine.gpu_bandwidths.clear();
  }
  if (gpus == 1) return;
  topology.links.matrix = smi.links;
  topology.links.links_per_gpu_pair = median_of_positive(smi.links).value_or(0);
}

/// Only through switches can a GPU show more links to its peers than it has.
bool shares_links_among_peers(const NodeTopology& topology) {
  constexpr std::size_t most_nvlinks = 18;  // Of Hopper and Blackwell.
  std::size_t own = 0;
  for (const GpuStatus& gpu : topology.status) own = std::max(own, gpu.links_up());
  return std::ranges::any_of(topology.links.matrix, [&](const std::vector<double>& row) {
    return std::reduce(row.begin(), row.end()) > static_cast<double>(own > 0 ? own : most_nvlinks);
  });
}

void add_status(NodeTopology& topology, const TopologyText& source) {
  topology.status = parse_nvlink_status(source.text, source.name);
  Machine& machine = topology.machine;
  if (machine.devices_known) {
    note_other_gpu_count(topology, source.name, topology.status.size(), machine.gpus.size());
  }
  machine.devices_known = true;
  if (machine.gpus.empty()) {
    for (const GpuStatus& gpu : topology.status) machine.gpus.push_back({.index = gpu.index});
  }
  const bool same_gpus = machine.gpus.size() == topology.status.size();
  Matrix rates;
  std::vector<GpuLink> to_switches;
  std::size_t inactive = 0;
  bool all_listed = true;
  for (std::size_t i = 0; i < topology.status.size(); ++i) {
    const GpuStatus& gpu = topology.status[i];
    if (same_gpus && machine.gpus[i].name.empty()) machine.gpus[i].name = gpu.name;
    rates.push_back(gpu.active_bytes_per_second);
    to_switches.push_back({i, std::nullopt, static_cast<double>(gpu.links_up())});
    inactive += gpu.inactive.size();
    all_listed &= !gpu.all_inactive;
  }
  topology.links.link_bytes_per_second = median_of_positive(rates);
  if (all_listed) topology.links.inactive_links = inactive;
  // On a board with NVSwitches, every link leads to one.
  if (!topology.links.links_per_gpu_pair && machine.nvswitches > 0 && same_gpus &&
      rates.size() > 1) {
    count_links(topology, to_switches);
  }
}

}  // namespace

NodeTopology read_topology(const TopologySources& sources) {
  NodeTopology topology;
  Machine& machine = topology.machine;
  LinkSummary& links = topology.links;
  if (sources.hwloc_xml) {
    machine = parse_machine(sources.hwloc_xml->text, sources.hwloc_xml->name);
    links.pair_bytes_per_second =
        median_of_positive(pair_matrix(machine.gpus.size(), machine.gpu_bandwidths));
    links.switched = reach_a_switch(machine.gpu_bandwidths);
  }
  if (sources.nccl_xml) add_nccl(topology, *sources.nccl_xml);
  const bool links_dumped = links.links_per_gpu_pair.has_value();
  if (sources.smi_matrix) add_smi_matrix(topology, *sources.smi_matrix);
  try {
    if (sources.nvlink_status) add_status(topology, *sources.nvlink_status);
  } catch (const InputError& error) {
    if (!sources.gathered) throw;
    topology.notes.emplace_back(error.what());
  }
  if (sources.smi_matrix && !links_dumped) links.switched |= shares_links_among_peers(topology);
  if (machine.devices_known) links.gpus = machine.gpus.size();
  const double per_pair = links.links_per_gpu_pair.value_or(0);
  if (per_pair > 0 && links.link_bytes_per_second) {
    links.pair_bytes_per_second = per_pair * *links.link_bytes_per_second;
  }
  return topology;
}

NodeTopology live_topology() {
  TopologySources sources{.hwloc_xml = TopologyText{"this node", live_hwloc_xml()},
                          .gathered = true};
  if (auto status = live_nvlink_status()) {
    sources.nvlink_status = TopologyText{"nvidia-smi", std::move(*status)};
  }
  NodeTopology topology = read_topology(sources);
  const NodeNics nics = read_nics();
  const bool on_gpu = nics.gpus > 0;
  const char* setting = std::getenv(nic_variable(nics, on_gpu).c_str());
  topology.network =
      choose_network(nics, on_gpu, std::vector<std::string>{setting != nullptr ? setting : ""});
  if (!topology.network->doubt.empty())
    topology.notes.push_back("The network's rate is unknown: " + topology.network->doubt + ".");
  return topology;
}

}  // namespace moebench
