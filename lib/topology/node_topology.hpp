#pragma once

#include <optional>
#include <string>
#include <vector>

#include "topology/machine.hpp"
#include "topology/network.hpp"
#include "topology/nvlink_status.hpp"
#include "topology/placement.hpp"

namespace moebench {

struct TopologyText {
  std::string name;  ///< For messages.
  std::string text;
};

/// Any mix of descriptions of one node.
struct TopologySources {
  std::optional<TopologyText> hwloc_xml;
  std::optional<TopologyText> nccl_xml;
  std::optional<TopologyText> nvlink_status;
  /// Whether moebench gathered them itself. A status that it cannot read is then only a note.
  bool gathered = false;
  std::optional<TopologyText> smi_matrix;
};

/// Each figure is absent where the sources do not tell. Rates are one way.
struct LinkSummary {
  std::optional<std::size_t> gpus;
  std::optional<std::size_t> directed_xml_entries;
  /// The median over the pairs that have links, or 0 if none has. Through switches a pair can use
  /// all the links of its less connected GPU.
  std::optional<double> links_per_gpu_pair;
  std::optional<double> link_bytes_per_second;  ///< The median of the active links.
  std::optional<double> pair_bytes_per_second;
  std::optional<std::size_t> inactive_links;
  bool switched = false;
  /// Links by positions in Machine::gpus; empty if unknown.
  std::vector<std::vector<double>> matrix;
};

/// All that the sources say about a node.
struct NodeTopology {
  Machine machine;
  LinkSummary links;
  std::vector<GpuStatus> status;
  std::optional<Network> network;  ///< Known of the live node only.
  std::vector<std::string> notes;  ///< What is missing or doubtful, and why.
};

/// Looks at nothing but `sources`. Throws InputError for a bad one.
NodeTopology read_topology(const TopologySources& sources);
NodeTopology live_topology();

/// The two outputs of `moebench topo`. The placement may be empty.
std::string topo_text(const NodeTopology& topology, const Placement& placement);
std::string topo_json(const NodeTopology& topology, const Placement& placement);

}  // namespace moebench
