#include "run/watchdog/watchdog.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/files.hpp"
#include "base/system_files.hpp"
#include "base/units.hpp"
#include "run/watchdog/rendezvous.hpp"
#include "run/watchdog/roles.hpp"

namespace moebench {
namespace {

using watch::Descriptor;
using watch::Kind;

/// What the signal handler needs, which cannot be passed to it.
struct SignalContext {
  watch::SharedState* shared = nullptr;
  pid_t watchdog = 0;
  int exit_pipe = -1;
};

SignalContext& signal_context() {
  static SignalContext one;
  return one;
}

/// Waits until the watchdog closes the exit pipe, or is gone.
[[noreturn]] void wait_for_exit() {
  if (watch::SharedState* shared = signal_context().shared) shared->suspended = true;
  kill(signal_context().watchdog, SIGCONT);
  for (char byte = 0; read(signal_context().exit_pipe, &byte, 1) < 0 && errno == EINTR;) {
  }
  _exit(static_cast<int>(ExitStatus::unfinished));
}

void on_signal(int signal) {
  if (const watch::SharedState* shared = signal_context().shared;
      shared != nullptr && shared->status != 0)
    _exit(shared->status);
  kill(signal_context().watchdog, signal);
  wait_for_exit();
}

void handle_signals(void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_mask = watch::watched_signals();
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) {
    struct sigaction before{};
    sigaction(signal, nullptr, &before);
    // nohup means it. A shell ignores SIGINT for any background job, which does not.
    if (signal != SIGHUP || before.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);
  }
}

/// Leaves the process group that the launcher kills, its descriptors, and the rank's name.
/// mpirun allows a second between SIGTERM and SIGKILL, and a large run's tables take longer.
void detach(const watch::RankHandle& handle) {
  setsid();
  for (const std::filesystem::path& entry : entries_of("/proc/self/fd")) {
    const auto descriptor = static_cast<int>(to_integer(entry.filename().string()).value_or(0));
    if (descriptor > STDERR_FILENO && descriptor != handle.channel.descriptor() &&
        descriptor != handle.exit_pipe.get()) {
      close(descriptor);
    }
  }
  // If it was stopped together with its rank, the launcher would leave it so for ever.
  prctl(PR_SET_PDEATHSIG, SIGCONT);
  prctl(PR_SET_NAME, watch::process_name);
  // `ps` shows the memory of the arguments, which were copied when the command was parsed.
  const std::string words = read_bytes("/proc/self/cmdline", gib);
  char* shown = program_invocation_name;
  if (words.empty() || words.find('\0') != std::strlen(shown) || !words.starts_with(shown)) return;
  std::memset(shown, 0, words.size());
  std::string_view(watch::process_name).copy(shown, words.size() - 1);
}

[[noreturn]] void be_watchdog(watch::RankHandle handle) {
  guarded([&]() -> ExitStatus {
    detach(handle);
    watch::RankMonitor monitor(std::move(handle));
    for (bool leader_silent = false;;) {
      const watch::Message role = watch_alone(monitor, leader_silent);
      if (role.kind == Kind::lead) lead(monitor, role.number, !role.text.empty());
      leader_silent = follow(monitor, role.text);
    }
  });
  _exit(static_cast<int>(ExitStatus::unfinished));
}

}  // namespace

Watchdog::Watchdog(double timeout_seconds, Tables write_tables) {
  const auto require = [](bool done) {
    if (!done) throw RunError("cannot start the watchdog: {}; check ulimit", system_reason());
  };
  void* memory = mmap(nullptr, sizeof(watch::SharedState), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  std::array<int, 2> sockets{}, exit_pipe{};
  require(memory != MAP_FAILED && pipe2(exit_pipe.data(), O_CLOEXEC) == 0 &&
          socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) == 0);
  shared_ = new (memory) watch::SharedState;
  channel_ = watch::Channel(Descriptor(sockets[0]));
  exit_pipe_ = Descriptor(exit_pipe[0]);
  watch::RankHandle handle{getpid(),
                           shared_,
                           watch::Channel(Descriptor(sockets[1])),
                           Descriptor(exit_pipe[1]),
                           timeout_seconds,
                           std::move(write_tables)};

  std::fflush(nullptr);
  const sigset_t watched = watch::watched_signals();
  sigset_t before;
  sigprocmask(SIG_BLOCK, &watched, &before);
  process_ = fork();
  if (process_ == 0) {
    channel_.close();
    exit_pipe_ = Descriptor();
    be_watchdog(std::move(handle));
  }
  // A handler would wait for ever while this process holds the pipe's write end too.
  handle = {};
  signal_context() = {shared_, process_, exit_pipe_.get()};
  if (process_ > 0) handle_signals(on_signal);
  sigprocmask(SIG_SETMASK, &before, nullptr);
  require(process_ > 0);
}

Watchdog::~Watchdog() {
  handle_signals(SIG_DFL);
  if (heartbeat().position().phase != Phase::finalizing) return;
  channel_.send(Kind::done);
  channel_.await(5);
  // The watchdog has closed its end, or is stopped.
  kill(process_, SIGKILL);
  waitpid(process_, nullptr, 0);
}

Heartbeat& Watchdog::heartbeat() const { return shared_->heartbeat; }

std::string Watchdog::lead(int ranks, bool other_hosts) {
  channel_.send(Kind::lead, ranks, other_hosts ? "other hosts" : "");
  return channel_.await(60).value_or(watch::Message{}).text;
}

void Watchdog::follow(int rank, const std::string& contact, bool on_leaders_host) {
  channel_.send(Kind::follow, rank, on_leaders_host ? watch::through_loopback(contact) : contact);
}

void Watchdog::keep(const std::filesystem::path& run, bool shared) {
  channel_.send(Kind::keep, shared ? 1 : 0, run.native());
}

void Watchdog::finish(ExitStatus status) {
  shared_->status = static_cast<int>(status);
  heartbeat().begin(Phase::finalizing);
}

void Watchdog::fail(const std::exception& failure) {
  // Finds out whether the watchdog is still there.
  channel_.receive();
  if (!channel_.open()) print_failure(failure, fmt::format("rank {}: ", current_launcher().task));
  channel_.send(Kind::failed, 0, describe_failure(failure));
  wait_for_exit();
}

}  // namespace moebench
