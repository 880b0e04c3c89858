#pragma once

#include "topology/node_topology.hpp"

namespace moebench {

using SourceKind = std::optional<TopologyText> TopologySources::*;

/// What the text clearly is. A script's output can hold both of nvidia-smi's.
std::vector<SourceKind> kinds_of_source(std::string_view text);

/// Files it by its content, or where that is unclear, as the user `stated`, which may be null.
/// Throws InputError for a text of no kind, or the second of one.
void add_source(TopologySources& sources, const TopologyText& source, SourceKind stated);

}  // namespace moebench
