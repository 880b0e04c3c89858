#include <unistd.h>

#include <atomic>
#include <csignal>

#include "base/process.hpp"

namespace moebench {
namespace {

// A signal handler can reach nothing but a global.
std::atomic<int> noted_signal{0};

void note(int signal) { noted_signal = signal; }

}  // namespace

Interrupts::Interrupts() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    struct sigaction before{};
    sigaction(signal, nullptr, &before);
    // What nohup has ignored stays so.
    if (before.sa_handler == SIG_IGN || before.sa_handler == note) continue;
    struct sigaction noting{};
    noting.sa_handler = note;
    noting.sa_flags = SA_RESTART;
    sigaction(signal, &noting, nullptr);
    restorers_.emplace_back([signal, before] { sigaction(signal, &before, nullptr); });
  }
}

Interrupts::~Interrupts() {
  if (restorers_.empty()) return;
  for (const auto& restore : restorers_) restore();
  if (const int signal = take()) kill(getpid(), signal);
}

int Interrupts::pending() const { return noted_signal; }

int Interrupts::take() { return noted_signal.exchange(0); }

}  // namespace moebench
