#pragma once

#include <sched.h>
#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace moebench {

/// Replaces this process by that program, on those CPUs and with no input.
[[noreturn]] void become(std::vector<std::string> words, const cpu_set_t& cpus);

/// A child that waits to be told which program to become. It is made before MPI starts, since some
/// network drivers do not survive a later fork. It shares this process's output, and ends with it.
class Standby {
 public:
  /// The child calls `prepare` first.
  explicit Standby(void (*prepare)());
  ~Standby();
  Standby(const Standby&) = delete;
  Standby& operator=(const Standby&) = delete;

  /// At most once.
  void start(const std::vector<std::string>& words, const cpu_set_t& cpus);
  /// Its exit status, or 128 plus its signal, if it has ended within that time.
  std::optional<int> wait(double seconds);

 private:
  pid_t process_ = 0;
  int pipe_ = -1;
  std::optional<int> status_;
};

}  // namespace moebench
