#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "topology/machine.hpp"

namespace moebench {

/// A topology that NCCL or RCCL dumped, or that a cloud vendor wrote for them to read.
struct NcclTopology {
  /// Has no packages or memory, and takes every CPU for a core.
  Machine machine;
  /// Whether the file is a dump. A vendor's file has no <gpu> and so says nothing about links.
  bool dumped = false;
  std::size_t link_entries = 0;  ///< Every <nvlink> and <xgmi>.
  /// Those that lead to the GPU itself, or to one that the file does not list.
  std::size_t stray_entries = 0;
  std::vector<GpuLink> links;  ///< Amounts are link counts.
  std::size_t hosts = 1;       ///< Only the first is read.
  /// For each kind of attribute that was passed over, what was wrong with the first.
  std::map<std::string, std::string> oddities;
};

/// Throws InputError, naming `source_name` and the line.
NcclTopology parse_nccl_xml(std::string_view text, std::string_view source_name);

}  // namespace moebench
