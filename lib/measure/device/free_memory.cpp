#include "measure/device/free_memory.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>

#include "base/strings.hpp"
#include "base/units.hpp"

namespace moebench {
namespace fs = std::filesystem;
namespace {

constexpr double unlimited = INFINITY;

/// The number after the word `key` in a file of the kernel's, or with no key its first word.
std::optional<double> number_in(const fs::path& path, std::string_view key = "") {
  std::ifstream file(path);
  std::string word;
  while (!key.empty() && file >> word && word != key) {
  }
  return file >> word ? to_finite(word) : std::nullopt;
}

/// A batch system limits a job through one of the groups above its processes.
double cgroup_room(const fs::path& root) {
  double room = unlimited;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    const std::vector<std::string> fields = split(line, ':');
    if (fields.size() < 3 || !(fields[1].empty() || fields[1] == "memory")) continue;
    const bool v2 = fields[1].empty();
    for (fs::path group = fs::path(fields[2]).relative_path();; group = group.parent_path()) {
      const fs::path folder = root / "sys/fs/cgroup" / fields[1] / group;
      const double limit =
          number_in(folder / (v2 ? "memory.max" : "memory.limit_in_bytes")).value_or(unlimited);
      // Cached files are given up on demand, so only the rest counts as used.
      const double used =
          number_in(folder / "memory.stat", v2 ? "anon" : "total_rss").value_or(0) +
          number_in(folder / "memory.stat", v2 ? "shmem" : "total_shmem").value_or(0);
      room = std::min(room, std::max(limit - used, 0.0));
      if (group.empty()) break;
    }
  }
  return room;
}

}  // namespace

double free_memory(const fs::path& root) {
  // Without /proc, as on macOS, all that is known is how much there is.
  const auto installed = static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  const double kernel =
      number_in(root / "proc/meminfo", "MemAvailable:").value_or(installed / kib) * kib;
  return std::min(kernel, cgroup_room(root));
}

}  // namespace moebench
