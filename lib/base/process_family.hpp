#pragma once

#include <sys/types.h>

#include <map>
#include <string>

namespace moebench {

/// A process group and, where /proc shows them, the descendants that have left it, as the ranks of
/// mpirun do.
class ProcessFamily {
 public:
  explicit ProcessFamily(pid_t group) : group_(group) {}

  /// Whether any member still runs. It learns of new ones, and remembers them once they are
  /// orphans.
  bool alive();
  /// Reaches the members that alive() has seen.
  void send(int signal) const;

 private:
  pid_t group_;
  /// With its start time, which tells a process from a later one of the same number.
  std::map<pid_t, std::string> members_;
};

}  // namespace moebench
