#include "run/watchdog/watchdog.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/failure.hpp"
#include "base/files.hpp"
#include "base/units.hpp"
#include "run/watchdog/rendezvous.hpp"
#include "run/watchdog/roles.hpp"

namespace moebench {
namespace {

using watch::Descriptor;
using watch::Kind;

/// What the signal handler needs, which cannot be passed to it.
struct Tie {
  watch::Page* page = nullptr;
  pid_t watchdog = 0;
  int leash = -1;
};

Tie& tie() {
  static Tie one;
  return one;
}

/// Waits until the watchdog lets go of the leash, or is gone.
[[noreturn]] void park() {
  if (watch::Page* page = tie().page) page->parked = true;
  kill(tie().watchdog, SIGCONT);
  for (char byte = 0; read(tie().leash, &byte, 1) < 0 && errno == EINTR;) {
  }
  _exit(static_cast<int>(ExitStatus::unfinished));
}

void on_signal(int signal) {
  if (const watch::Page* page = tie().page; page != nullptr && page->status != 0)
    _exit(page->status);
  kill(tie().watchdog, signal);
  park();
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
void detach(const watch::Charge& charge) {
  setsid();
  std::vector<int> inherited;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", absent))
    inherited.push_back(static_cast<int>(to_integer(entry.path().filename().string()).value_or(0)));
  for (const int descriptor : inherited) {
    if (descriptor > STDERR_FILENO && descriptor != charge.channel.descriptor() &&
        descriptor != charge.leash.get()) {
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

[[noreturn]] void be_watchdog(watch::Charge charge) {
  guarded([&]() -> ExitStatus {
    detach(charge);
    watch::Ward ward(std::move(charge));
    for (bool leader_silent = false;;) {
      const watch::Message role = watch_alone(ward, leader_silent);
      if (role.kind == Kind::lead) lead(ward, role.number, !role.text.empty());
      leader_silent = follow(ward, role.text);
    }
  });
  _exit(static_cast<int>(ExitStatus::unfinished));
}

}  // namespace

Watchdog::Watchdog(double timeout_seconds, Tables write_tables) {
  const auto require = [](bool done) {
    if (!done) throw RunError("cannot start the watchdog: {}; check ulimit", system_reason());
  };
  void* memory =
      mmap(nullptr, sizeof(watch::Page), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  std::array<int, 2> sockets{}, leash{};
  require(memory != MAP_FAILED && pipe2(leash.data(), O_CLOEXEC) == 0 &&
          socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) == 0);
  page_ = new (memory) watch::Page;
  channel_ = watch::Channel(Descriptor(sockets[0]));
  leash_ = Descriptor(leash[0]);
  watch::Charge charge{getpid(),
                       page_,
                       watch::Channel(Descriptor(sockets[1])),
                       Descriptor(leash[1]),
                       timeout_seconds,
                       std::move(write_tables)};

  std::fflush(nullptr);
  const sigset_t watched = watch::watched_signals();
  sigset_t before;
  sigprocmask(SIG_BLOCK, &watched, &before);
  process_ = fork();
  if (process_ == 0) {
    channel_.close();
    leash_ = Descriptor();
    be_watchdog(std::move(charge));
  }
  // Before any handler can wait for the leash, of which this is a second end.
  charge = {};
  tie() = {page_, process_, leash_.get()};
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

Heartbeat& Watchdog::heartbeat() const { return page_->heartbeat; }

std::string Watchdog::lead(int ranks, bool other_hosts) {
  channel_.send(Kind::lead, ranks, other_hosts ? "other hosts" : "");
  return channel_.await(60).value_or(watch::Message{}).text;
}

void Watchdog::follow(int rank, const std::string& invitation, bool on_leaders_host) {
  channel_.send(Kind::follow, rank,
                on_leaders_host ? watch::through_loopback(invitation) : invitation);
}

void Watchdog::keep(const std::filesystem::path& run, bool shared) {
  channel_.send(Kind::keep, shared ? 1 : 0, run.native());
}

void Watchdog::finish(ExitStatus status) {
  page_->status = static_cast<int>(status);
  heartbeat().begin(Phase::finalizing);
}

void Watchdog::fail(const std::exception& failure) {
  // Finds out whether the watchdog is still there.
  channel_.receive();
  if (!channel_.open()) print_failure(failure, fmt::format("rank {}: ", watch::launched_rank()));
  channel_.send(Kind::failed, 0, describe_failure(failure));
  park();
}

}  // namespace moebench
