#include "tools/nccl_tests/standby.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <thread>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/strings.hpp"

namespace moebench {

void become(std::vector<std::string> words, const cpu_set_t& cpus) {
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  sched_setaffinity(0, sizeof cpus, &cpus);
  // mpiexec would swallow the input of a script that calls this in a loop.
  if (const int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC); nothing >= 0)
    dup2(nothing, STDIN_FILENO);
  execvp(argv[0], argv.data());
  throw RunError("cannot start {}: {}", words[0], system_reason());
}

Standby::Standby(void (*prepare)()) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) == 0) process_ = fork();
  if (ends[1] == 0 || process_ < 0)
    throw RunError("cannot start a process: {}; check ulimit", system_reason());
  close(ends[process_ > 0 ? 0 : 1]);
  pipe_ = ends[process_ > 0 ? 1 : 0];
  if (process_ > 0) return;

  prctl(PR_SET_PDEATHSIG, SIGTERM);
  std::string message;
  std::array<char, 4096> piece{};
  for (ssize_t size = 0; (size = read(pipe_, piece.data(), piece.size())) > 0;)
    message.append(piece.data(), size);
  _exit(static_cast<int>(guarded([&] {
    cpu_set_t cpus{};
    if (message.size() <= sizeof cpus) return ExitStatus::success;
    std::memcpy(&cpus, message.data(), sizeof cpus);
    prepare();
    become(split(message.substr(sizeof cpus), '\0'), cpus);
  })));
}

Standby::~Standby() {
  if (pipe_ >= 0) close(pipe_);
  // A daemon needs a moment to clear up after its job.
  if (!wait(5)) kill(process_, SIGTERM);
}

void Standby::start(const std::vector<std::string>& words, const cpu_set_t& cpus) {
  const std::string message =
      std::string(reinterpret_cast<const char*>(&cpus), sizeof cpus) + join(words, {"\0", 1});
  if (write(pipe_, message.data(), message.size()) != std::ssize(message))
    throw RunError("cannot start {}: {}", words.at(0), system_reason());
  close(std::exchange(pipe_, -1));
}

std::optional<int> Standby::wait(double seconds) {
  for (const double end = now_seconds() + seconds; !status_ && now_seconds() < end;) {
    int status = 0;
    const pid_t ended = waitpid(process_, &status, WNOHANG);
    if (ended < 0) status_ = static_cast<int>(ExitStatus::unfinished);
    if (ended > 0) status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    if (ended == 0) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return status_;
}

}  // namespace moebench
