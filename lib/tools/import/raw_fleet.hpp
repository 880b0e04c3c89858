#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <vector>

#include "tools/import/harvest.hpp"

namespace moebench {

/// The folders `<node>/results_*/` of a fleet of Macs.
class RawFleet {
 public:
  /// Takes the file if its name and its folder's are of this layout.
  bool claim(const std::filesystem::path& file);
  /// `folders` are all that were searched. One that lies beside a node's, and from which nothing
  /// was read, is a node without results.
  void finish(std::span<const std::filesystem::path> folders, Harvest& harvest);

 private:
  /// By the node's folder, and then by that of the results.
  std::map<std::filesystem::path,
           std::map<std::filesystem::path, std::vector<std::filesystem::path>>>
      nodes_;
};

/// One of a node's files: its fields of the fleet's table, and its cases without their node.
struct FleetFile {
  Texts fields;
  std::vector<CaseRecord> cases;
};

bool is_fleet_file(const std::filesystem::path& name);
/// Throws InputError if none of it can be read, and warns of lines that cannot.
FleetFile read_fleet_file(const std::filesystem::path& file, Harvest& harvest);

}  // namespace moebench
