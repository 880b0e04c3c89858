#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace moebench {

/// A program to run. No shell sees its words, and its input is empty.
struct Process {
  std::vector<std::string> words;
  /// Changes to this process's environment. A variable without a value is removed.
  std::map<std::string, std::optional<std::string>> environment;
  double timeout_seconds = 300;
  /// Sees each line of the standard output, also those that are not kept.
  std::function<void(std::string_view line)> on_line;
};

struct ProcessResult {
  enum class Ending { exited, signalled, timed_out, interrupted, not_started };

  Ending ending = Ending::not_started;
  /// The exit status, the signal, or the `errno` that kept it from starting.
  int code = 0;
  /// Of a flood, the first and the last few MiB.
  std::string out;
  std::string err;
  double seconds = 0;

  bool succeeded() const { return ending == Ending::exited && code == 0; }
  /// "exit status 3", "timed out after 300 s".
  std::string describe() const;
};

/// Runs it in a process group of its own and waits. Whatever it started is ended with it: when it
/// exits, when it times out, and when this process is interrupted. Not for two threads at once.
ProcessResult run_process(const Process& process);

/// The file that the first word names, by the PATH that the child would have.
std::optional<std::string> find_program(const Process& process);

/// While one lives, SIGINT, SIGTERM, SIGHUP and SIGQUIT are noted instead of taking effect. The
/// last to go sends the signal again, unless it was taken.
class Interrupts {
 public:
  Interrupts();
  ~Interrupts();
  Interrupts(const Interrupts&) = delete;
  Interrupts& operator=(const Interrupts&) = delete;

  /// The signal that came, or 0.
  int pending() const;
  /// The same, and the caller will deal with it.
  int take();

 private:
  std::vector<std::function<void()>> restorers_;
};

}  // namespace moebench
