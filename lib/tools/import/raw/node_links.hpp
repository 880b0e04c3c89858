#pragma once

#include <optional>

#include "tools/import/import.hpp"

namespace moebench {

/// The descriptions of a node that lie beside raw peer-to-peer samples.
enum class LinkFile {
  nccl_xml,
  status,  ///< Of `nvidia-smi nvlink --status`.
  matrix,  ///< Of `nvidia-smi topo -m`.
};

/// Nothing if the text is none of them. Throws InputError for one that is damaged.
std::optional<LinkFile> recognise_link_file(std::string_view text, const std::string& name);

struct NodeLinks {
  /// Named as in a live run.
  Facts facts;
  /// By a GPU's position; empty if unknown.
  std::vector<std::vector<double>> links;

  /// One way; NaN if it is unknown or there is no link.
  double pair_gbs(std::size_t from, std::size_t to) const;
};

NodeLinks node_links(const std::map<LinkFile, std::string>& texts);

}  // namespace moebench
