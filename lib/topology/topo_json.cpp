#include <cmath>

#include "text/json.hpp"
#include "topology/node_topology.hpp"

namespace moebench {
namespace {

using Value = OrderedJson;

Value or_null(const std::optional<std::size_t>& count) { return count ? Value(*count) : Value(); }
Value or_null(const std::string& text) { return text.empty() ? Value() : Value(text); }
Value index_or_null(int index) { return index < 0 ? Value() : Value(index); }
Value bytes_or_null(std::size_t bytes) { return bytes == 0 ? Value() : Value(bytes); }

Value gigabytes(const std::optional<double>& bytes) {
  return bytes ? Value(std::round(*bytes / 1e6) / 1e3) : Value();
}

/// A median of counts can end in .5.
Value link_count(const std::optional<double>& links) {
  if (!links) return {};
  return *links == std::floor(*links) ? Value(std::llround(*links)) : Value(*links);
}

template <class Item, class Convert>
Value list(const std::vector<Item>& items, Convert convert) {
  Value array = Value::array();
  for (const Item& item : items) array.push_back(convert(item));
  return array;
}

Value device(const PciDevice& pci) {
  return {{"index", pci.index},        {"bus_id", or_null(pci.bus_id)},
          {"name", or_null(pci.name)}, {"numa", index_or_null(pci.numa)},
          {"cpus", pci.cpus},          {"pcie_GBs", gigabytes(pci.pcie_bytes_per_second)}};
}

Value nic(const PciDevice& pci) {
  Value object = device(pci);
  object["port_GBs"] = gigabytes(pci.port_bytes_per_second);
  return object;
}

Value package(const Package& item) { return {{"id", item.id}, {"cpus", item.cpus}}; }

Value numa_node(const NumaNode& node) {
  return {{"id", node.id}, {"cpus", node.cpus}, {"memory_bytes", bytes_or_null(node.memory_bytes)}};
}

Value matrix_row(const std::vector<double>& row) { return list(row, link_count); }

Value bindings(const Placement& placement) {
  Value array = Value::array();
  for (const CpuBinding& binding : placement.bindings) {
    array.push_back({{"rank", array.size()},
                     {"cpus", binding.cpus},
                     {"numa", index_or_null(binding.numa)},
                     {"gpu", index_or_null(binding.gpu)}});
  }
  return array;
}

}  // namespace

std::string topo_json(const NodeTopology& topology, const Placement& placement) {
  const Machine& machine = topology.machine;
  const LinkSummary& links = topology.links;
  const Network network = topology.network.value_or(Network());
  return dump_json(
      {{"gpus", or_null(links.gpus)},
       {"links_per_gpu_pair", link_count(links.links_per_gpu_pair)},
       {"link_GBs", gigabytes(links.link_bytes_per_second)},
       {"pair_capacity_GBs", gigabytes(links.pair_bytes_per_second)},
       {"inactive_links", or_null(links.inactive_links)},
       {"link_matrix", links.matrix.empty() ? Value() : list(links.matrix, matrix_row)},
       {"network_GBs", network.counted.empty() ? Value() : gigabytes(network.rate.host)},
       {"network_ports", network.counted},
       {"cpu_model", or_null(machine.cpu_model)},
       {"packages", list(machine.packages, package)},
       {"numa_nodes", list(machine.numa_nodes, numa_node)},
       {"gpu_devices", list(machine.gpus, device)},
       {"nic_devices", list(machine.nics, nic)},
       {"placement", bindings(placement)},
       {"cores_shared", placement.cores_shared},
       {"notes", topology.notes}});
}

}  // namespace moebench
