#include <algorithm>
#include <set>

#include "base/statistics.hpp"
#include "base/units.hpp"
#include "text/table.hpp"
#include "topology/node_topology.hpp"

namespace moebench {
namespace {

Cell or_dash(const std::string& text) { return text.empty() ? "-" : text; }
Cell index_cell(int index) { return index < 0 ? figure("-") : Cell(index); }
Cell rate_cell(const std::optional<double>& bytes) {
  return fixed(bytes.value_or(no_value) / 1e9, 1, "-");
}

/// Also shortens the even or odd CPUs, as some firmware gives them to packages, to "0,2,...,46".
Cell cpus_cell(std::span<const int> cpus) {
  const auto breaks_step = [&](int a, int b) { return b - a != cpus[1] - cpus[0]; };
  if (cpus.size() > 4 && cpus[1] - cpus[0] > 1 &&
      std::adjacent_find(cpus.begin(), cpus.end(), breaks_step) == cpus.end()) {
    return fmt::format("{},{},...,{}", cpus[0], cpus[1], cpus.back());
  }
  return or_dash(format_ranges(cpus));
}

std::string section(const Table& table) { return table.empty() ? "" : '\n' + table.plain(); }

std::string processors(const Machine& machine) {
  Table packages({"package", "cores", "CPUs"});
  for (const Package& package : machine.packages) {
    packages.add({package.id, cores_in(machine, package.cpus), cpus_cell(package.cpus)});
  }
  Table nodes({"NUMA node", "memory", "CPUs"});
  for (const NumaNode& node : machine.numa_nodes) {
    nodes.add({node.id, figure(node.memory_bytes > 0 ? format_bytes(node.memory_bytes) : "-"),
               cpus_cell(node.cpus)});
  }
  return section(packages) + section(nodes);
}

std::string devices(const Machine& machine) {
  Table gpus({"GPU", "bus id", "NUMA node", "PCIe GB/s", "model"});
  for (const PciDevice& gpu : machine.gpus) {
    gpus.add({gpu.index, or_dash(gpu.bus_id), index_cell(gpu.numa),
              rate_cell(gpu.pcie_bytes_per_second), or_dash(gpu.name)});
  }
  Table nics({"NIC", "bus id", "NUMA node", "PCIe GB/s", "port GB/s", "name"});
  for (const PciDevice& nic : machine.nics) {
    nics.add({nic.index, or_dash(nic.bus_id), index_cell(nic.numa),
              rate_cell(nic.pcie_bytes_per_second), rate_cell(nic.port_bytes_per_second),
              or_dash(nic.name)});
  }
  return section(gpus) + section(nics);
}

std::string link_figures(const LinkSummary& links) {
  const auto rate = [](const std::optional<double>& bytes) {
    return bytes ? fmt::format("{:g} GB/s each way", *bytes / 1e9) : "unknown";
  };
  const std::string_view route = links.switched ? ", through NVSwitch" : "";
  if (links.links_per_gpu_pair == 0 && links.inactive_links.value_or(0) == 0) {
    return "\nLinks per GPU pair  none; the GPUs reach each other over PCIe\n";
  }
  return fmt::format(
      "\nLinks per GPU pair  {}\nLink rate           {}\nPair capacity       {}\n"
      "Inactive links      {}\n",
      links.links_per_gpu_pair ? fmt::format("{:g}{}", *links.links_per_gpu_pair, route)
                               : "unknown",
      rate(links.link_bytes_per_second), rate(links.pair_bytes_per_second),
      links.inactive_links ? std::to_string(*links.inactive_links) : "unknown");
}

/// Shown only where pairs differ.
std::string link_matrix(const NodeTopology& topology) {
  const auto& matrix = topology.links.matrix;
  std::vector<std::string> columns{"links from GPU"};
  for (const PciDevice& gpu : topology.machine.gpus)
    columns.push_back(fmt::format("to {}", gpu.index));
  Table table(columns);
  std::set<double> counts;
  for (std::size_t from = 0; from < matrix.size(); ++from) {
    std::vector<Cell> row{topology.machine.gpus[from].index};
    for (std::size_t to = 0; to < matrix.size(); ++to) {
      row.push_back(from == to ? figure("-") : fixed(matrix[from][to], 0));
      if (from != to) counts.insert(matrix[from][to]);
    }
    table.add(std::move(row));
  }
  return counts.size() > 1 ? section(table) : "";
}

std::string link_states(std::span<const GpuStatus> status) {
  Table table({"GPU", "active links", "slowest GB/s", "inactive links"});
  for (const GpuStatus& gpu : status) {
    table.add({gpu.index, gpu.links_up(),
               fixed(Distribution(gpu.active_bytes_per_second).min() / 1e9, 3, "-"),
               gpu.all_inactive ? "all" : or_dash(format_ranges(gpu.inactive))});
  }
  return section(table);
}

std::string binding_table(const Placement& placement) {
  Table table({"rank", "GPU", "NUMA node", "CPUs"});
  for (std::size_t rank = 0; rank < placement.bindings.size(); ++rank) {
    const CpuBinding& binding = placement.bindings[rank];
    table.add({rank, index_cell(binding.gpu), index_cell(binding.numa), cpus_cell(binding.cpus)});
  }
  return section(table);
}

std::string notes(const NodeTopology& topology, const Placement& placement) {
  std::vector<std::string> lines = topology.notes;
  const LinkSummary& links = topology.links;
  const bool paired = links.gpus.value_or(0) > 1;
  if (paired && !links.links_per_gpu_pair && !links.directed_xml_entries) {
    lines.emplace_back(
        "For links per pair, add the output of 'nvidia-smi topo -m', or give --nccl-xml a file "
        "from NCCL_TOPO_DUMP_FILE.");
  }
  if (paired && links.links_per_gpu_pair != 0 && topology.status.empty()) {
    lines.emplace_back(
        "For NVLink rates, give --nvlink-status the output of 'nvidia-smi nvlink --status'.");
  }
  if (!placement.bindings.empty() && topology.machine.packages.empty()) {
    lines.emplace_back(topology.machine.cores.empty()
                           ? "The files list no CPUs to place ranks on; add --hwloc-xml."
                           : "Each CPU was taken for a core; --hwloc-xml tells which share one.");
  }
  if (placement.cores_shared) lines.emplace_back("Ranks would share cores; run fewer on a node.");
  std::string text = lines.empty() ? "" : "\n";
  for (const std::string& line : lines) text += fmt::format("Note: {}\n", line);
  return text;
}

}  // namespace

std::string topo_text(const NodeTopology& topology, const Placement& placement) {
  const Machine& machine = topology.machine;
  std::string text = describe_machine(machine) + '\n' + processors(machine) + devices(machine);
  if (topology.network && !topology.network->counted.empty()) {
    text += fmt::format("\nNetwork rate        {:g} GB/s each way\nPorts counted       {}\n",
                        topology.network->rate.host / 1e9, describe_nics(*topology.network));
  }
  if (!machine.gpus.empty()) text += link_figures(topology.links);
  return text + link_matrix(topology) + link_states(topology.status) + binding_table(placement) +
         notes(topology, placement);
}

}  // namespace moebench
