#include "base/process_family.hpp"

#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <vector>

#include "base/system_files.hpp"
#include "base/units.hpp"

namespace moebench {
namespace {

struct Listed {
  pid_t id;
  pid_t parent;
  pid_t group;
  std::string started;
};

/// Without those that have ended and wait to be collected, which in a container may be for ever.
std::vector<Listed> running_processes() {
  std::vector<Listed> all;
  for (const std::filesystem::path& folder : entries_of("/proc")) {
    const auto id = to_integer(folder.filename().string());
    if (!id) continue;
    const std::vector<std::string> fields = process_stat(static_cast<pid_t>(*id));
    if (fields.size() < 20 || (fields[0] == "Z" && fields[17] == "1")) continue;
    const auto id_at = [&](std::size_t i) {
      return static_cast<pid_t>(to_integer(fields[i]).value_or(0));
    };
    all.push_back({static_cast<pid_t>(*id), id_at(1), id_at(2), fields[19]});
  }
  return all;
}

}  // namespace

bool ProcessFamily::alive() {
  if (members_.empty() && kill(-group_, 0) != 0) return false;
  const std::vector<Listed> all = running_processes();
  if (all.empty()) return true;
  std::map<pid_t, std::string> found;
  for (bool grew = true; grew;) {
    grew = false;
    for (const Listed& one : all) {
      const auto known = members_.find(one.id);
      if (one.group == group_ || found.contains(one.parent) || found.contains(one.group) ||
          (known != members_.end() && known->second == one.started)) {
        grew = found.emplace(one.id, one.started).second || grew;
      }
    }
  }
  members_ = std::move(found);
  return !members_.empty();
}

void ProcessFamily::send(int signal) const {
  kill(-group_, signal);
  for (const auto& [id, started] : members_) {
    // A second SIGTERM tells mpirun to leave at once, without ending the ranks on other nodes.
    if (getpgid(id) != group_) kill(id, signal);
  }
}

}  // namespace moebench
