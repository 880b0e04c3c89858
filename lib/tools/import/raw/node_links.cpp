#include "tools/import/raw/node_links.hpp"

#include <algorithm>

#include "topology/sources.hpp"

namespace moebench {

std::optional<LinkFile> recognise_link_file(std::string_view text, const std::string& name) {
  const std::vector<SourceKind> kinds = kinds_of_source(text);
  if (kinds.empty() || kinds[0] == &TopologySources::hwloc_xml) return std::nullopt;
  TopologySources sources;
  sources.*kinds[0] = TopologyText{name, std::string(text)};
  read_topology(sources);
  if (sources.nccl_xml) return LinkFile::nccl_xml;
  return sources.nvlink_status ? LinkFile::status : LinkFile::matrix;
}

double NodeLinks::pair_gbs(std::size_t from, std::size_t to) const {
  const auto per_link = facts.find(keys::reported_per_link_GBs);
  if (per_link == facts.end() || from >= links.size() || to >= links[from].size()) return no_value;
  return links[from][to] > 0 ? links[from][to] * per_link->second : no_value;
}

NodeLinks node_links(const std::map<LinkFile, std::string>& texts) {
  const auto source = [&](LinkFile kind, const char* name) -> std::optional<TopologyText> {
    if (!texts.contains(kind)) return std::nullopt;
    return TopologyText{name, texts.at(kind)};
  };
  const NodeTopology topology =
      read_topology({.nccl_xml = source(LinkFile::nccl_xml, "the NCCL topology"),
                     .nvlink_status = source(LinkFile::status, "the link status"),
                     .gathered = true,
                     .smi_matrix = source(LinkFile::matrix, "the link matrix")});
  NodeLinks node{.links = topology.links.matrix};
  const auto note = [&](const char* name, const auto& value, double unit = 1) {
    if (value) node.facts[name] = static_cast<double>(*value) / unit;
  };
  note(keys::gpu_count, topology.links.gpus);
  note(keys::directed_nvlink_xml_entries, topology.links.directed_xml_entries);
  note(keys::links_per_gpu_pair, topology.links.links_per_gpu_pair);
  note(keys::reported_per_link_GBs, topology.links.link_bytes_per_second, 1e9);
  // Without switches, NCCL's file would have an entry for each linked pair of the matrix.
  if (texts.contains(LinkFile::matrix) && !topology.links.switched &&
      topology.status.size() == topology.links.gpus) {
    std::ptrdiff_t linked = 0;
    for (const auto& row : node.links) linked += std::ssize(row) - std::ranges::count(row, 0.0);
    node.facts.emplace(keys::directed_nvlink_xml_entries, static_cast<double>(linked));
  }
  return node;
}

}  // namespace moebench
