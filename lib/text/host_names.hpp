#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace moebench {

/// As "login, node[01-03,07]", so that a cluster fits into a table's cell.
std::string format_hosts(const std::set<std::string>& hosts);

/// The same as Slurm reads it, "login,node[01-03,07]": sorted, and without repeats or spaces.
std::string slurm_host_list(std::vector<std::string> hosts);

/// The names in a list such as "login,rack[1-2]n[01-03,07]", in its order. Throws InputError for a
/// malformed or absurdly long one.
std::vector<std::string> expand_host_list(std::string_view list);

}  // namespace moebench
