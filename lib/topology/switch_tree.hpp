#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

// A host's switches are written from the top to its leaf, joined by dots, as "spine.leaf1".
namespace moebench {

using SwitchTree = std::map<std::string, std::string>;

/// Each host's switches, from Slurm's topology.conf. A block counts as a leaf. What hangs from
/// several switches, as in a fat tree, is put under the first. Throws InputError.
SwitchTree read_switch_tree(const std::filesystem::path& path);

/// Empty if the tree lacks the host, also without its domain and in any letter case.
std::string switches_of(const SwitchTree& tree, std::string_view host);

/// From the values of SLURM_TOPOLOGY_ADDR and SLURM_TOPOLOGY_ADDR_PATTERN; empty without a tree.
std::string switches_in_address(std::string_view address, std::string_view pattern);

}  // namespace moebench
