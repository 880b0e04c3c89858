#pragma once

#include <set>
#include <string>

namespace moebench {

/// As "login, node[01-03,07]", so that a cluster fits into a table's cell.
std::string format_hosts(const std::set<std::string>& hosts);

}  // namespace moebench
