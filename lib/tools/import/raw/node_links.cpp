#include "tools/import/raw/node_links.hpp"

#include <algorithm>
#include <numeric>
#include <sstream>

#include "base/units.hpp"
#include "topology/node_topology.hpp"

namespace moebench {
namespace {

using Matrix = std::vector<std::vector<double>>;

/// The link counts in rows such as "GPU1 NV2 X SYS". Empty unless they make a square.
Matrix parse_matrix(std::string_view text) {
  Matrix rows;
  for (const std::string& line : split(text, '\n')) {
    std::istringstream words(line);
    std::string word;
    if (!(words >> word) || word != fmt::format("GPU{}", rows.size())) continue;
    std::vector<double> row;
    bool diagonal = false;
    while (row.size() < most_devices && words >> word) {
      diagonal |= word == "X" && row.size() == rows.size();
      const auto count = word.starts_with("NV") ? to_integer(word.substr(2)) : std::nullopt;
      row.push_back(static_cast<double>(std::max<std::int64_t>(count.value_or(0), 0)));
    }
    if (diagonal) rows.push_back(std::move(row));
  }
  for (std::vector<double>& row : rows) {
    if (row.size() < rows.size()) return {};
    row.resize(rows.size());
  }
  return rows;
}

/// The matrix tells what NCCL's file would. Behind switches every pair shows all of a GPU's links,
/// and the file's entries are not those of pairs.
void add_matrix(const Matrix& matrix, const NodeTopology& topology, NodeLinks& node) {
  std::vector<double> linked;
  bool direct = topology.status.size() == matrix.size();
  for (std::size_t gpu = 0; gpu < matrix.size(); ++gpu) {
    std::copy_if(matrix[gpu].begin(), matrix[gpu].end(), std::back_inserter(linked),
                 [](double count) { return count > 0; });
    direct = direct && std::accumulate(matrix[gpu].begin(), matrix[gpu].end(), 0.0) <=
                           static_cast<double>(topology.status[gpu].links_up());
  }
  node.links = matrix;
  node.facts[keys::gpu_count] = static_cast<double>(matrix.size());
  node.facts[keys::links_per_gpu_pair] = linked.empty() ? 0 : Distribution(linked).median();
  if (direct) node.facts[keys::directed_nvlink_xml_entries] = static_cast<double>(linked.size());
}

}  // namespace

std::optional<LinkFile> recognise_link_file(std::string_view text, const std::string& name) {
  const auto has = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
  if (has("<system") && has("<cpu")) {
    read_topology({.nccl_xml = TopologyText{name, std::string(text)}});
    return LinkFile::nccl_xml;
  }
  if (has("GPU 0:") && (has("Link 0:") || has("inActive"))) {
    parse_nvlink_status(text, name);
    return LinkFile::status;
  }
  if (has("GPU0") && !parse_matrix(text).empty()) return LinkFile::matrix;
  return std::nullopt;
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
                     .gathered = true});
  NodeLinks node{.links = topology.links.matrix};
  const auto note = [&](const char* name, const auto& value, double unit = 1) {
    if (value) node.facts[name] = static_cast<double>(*value) / unit;
  };
  note(keys::gpu_count, topology.links.gpus);
  note(keys::directed_nvlink_xml_entries, topology.links.directed_xml_entries);
  note(keys::links_per_gpu_pair, topology.links.links_per_gpu_pair);
  note(keys::reported_per_link_GBs, topology.links.link_bytes_per_second, 1e9);
  if (!topology.links.directed_xml_entries && texts.contains(LinkFile::matrix))
    add_matrix(parse_matrix(texts.at(LinkFile::matrix)), topology, node);
  return node;
}

}  // namespace moebench
