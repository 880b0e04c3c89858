#include "run/watchdog/rank_monitor.hpp"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

#include <algorithm>
#include <thread>

#include "base/units.hpp"
#include "record/run_directory.hpp"

namespace moebench::watch {
namespace {

std::string signal_name(std::uint32_t signal) {
  return signal == SIGINT ? "SIGINT" : signal == SIGHUP ? "SIGHUP" : "SIGTERM";
}

/// Where a rank calls no MPI, which spins while it waits, using the CPU is progress.
bool works_alone(Phase phase) { return phase == Phase::storing || phase == Phase::reporting; }

}  // namespace

sigset_t watched_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGPIPE}) sigaddset(&signals, signal);
  return signals;
}

RankMonitor::RankMonitor(RankHandle handle) : handle_(std::move(handle)) {
  const sigset_t signals = watched_signals();
  signals_ = Descriptor(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
}

double RankMonitor::reply_seconds() const { return std::clamp(timeout_seconds() / 10, 3.0, 15.0); }

void RankMonitor::wait(int descriptor) {
  const double tick = std::clamp(timeout_seconds() / 10, 0.01, 1.0);
  std::array<pollfd, 3> wanted{{{signals_.get(), POLLIN, 0},
                                {handle_.channel.descriptor(), POLLIN, 0},
                                {descriptor, POLLIN, 0}}};
  poll(wanted.data(), wanted.size(), static_cast<int>(1e3 * tick));
  // A launcher's SIGTERM may be followed at once by its SIGKILL.
  if (wanted[0].revents != 0) read_signals();
  if (wanted[1].revents != 0) read_messages();
  if (host_reported_) end_rank();
  check_progress();
}

void RankMonitor::read_signals() {
  for (signalfd_siginfo info{}; read(signals_.get(), &info, sizeof info) == sizeof info;) {
    if (info.ssi_signo == SIGUSR1) {
      // Slurm's --signal and mpirun pass this signal on too, but they do not queue a value.
      host_reported_ = host_reported_ || info.ssi_code == SI_QUEUE;
    } else if (info.ssi_signo != SIGPIPE && !cause_ && handle_.shared->status == 0) {
      cause_ = {Reason::signal, rank_, signal_name(info.ssi_signo)};
    }
  }
}

void RankMonitor::read_messages() {
  while (auto message = handle_.channel.receive()) {
    if (message->kind == Kind::lead || message->kind == Kind::follow) {
      rank_ = message->kind == Kind::lead ? 0 : message->number;
      role_ = std::move(message);
      segments_.learn(process());
    } else if (message->kind == Kind::keep) {
      run_ = message->text;
      if (!run_.empty()) journal_ = journal_id(rank_path(run_, rank_, ".journal"));
      shares_run_ = message->number != 0;
    } else if (message->kind == Kind::done) {
      // Started without a launcher, Open MPI 5 leaves its segment even after MPI_Finalize.
      segments_.remove();
      done_ = true;
    } else if (!cause_) {
      cause_ = {Reason::failure, rank_, message->text};
    }
  }
  if (alive() || done_ || cause_) return;
  if (handle_.shared->status == 0) {
    cause_ = {Reason::death, rank_};
  } else {
    segments_.remove();
    done_ = true;
  }
}

// One operation that outlasts the timeout makes none, and neither does a pause in a debugger.
void RankMonitor::check_progress() {
  // Time in which the whole job was suspended, this process with it, does not count.
  const double before = std::exchange(checked_, now_seconds());
  idle_seconds_ += std::min(checked_ - before, 2.0);
  const Heartbeat& heartbeat = handle_.shared->heartbeat;
  if (const std::uint64_t beats = heartbeat.beats(); beats != std::exchange(beats_, beats)) {
    idle_seconds_ = 0;
    baseline_.reset();
    return;
  }
  const ProcessState state = state_of(process());
  if (!baseline_) baseline_ = state;
  // Touching large buffers for the first time can take long, but not for ever.
  if (state.resident_bytes > baseline_->resident_bytes + 4 * mib ||
      (works_alone(heartbeat.position().phase) && state.cpu_seconds > baseline_->cpu_seconds)) {
    idle_seconds_ = 0;
    baseline_ = state;
  }
}

RankState RankMonitor::rank_state() const {
  RankState seen{rank_, Condition::busy, idle_seconds_, true, handle_.shared->heartbeat.position()};
  gethostname(seen.host.data(), seen.host.size() - 1);
  const ProcessState state = state_of(process());
  if (done_) {
    seen.condition = Condition::done;
  } else if (!alive()) {
    seen.condition = Condition::dead;
  } else if (state.stopped()) {
    seen.condition = Condition::stopped;
  } else if (state.state != 'R' && baseline_ &&
             state.cpu_seconds - baseline_->cpu_seconds < 0.01 * idle_seconds_) {
    seen.condition = Condition::asleep;
  }
  return seen;
}

void RankMonitor::signal_rank(int signal) const {
  // Once the rank is gone its number may be another's. The main thread is the one that measures.
  if (getppid() == process()) syscall(SYS_tgkill, process(), process(), signal);
}

void RankMonitor::suspend() {
  if (getppid() == process()) segments_.learn(process());
  if (!handle_.shared->suspended) signal_rank(SIGTERM);
  // A stopped rank must run to take the signal, which it does before anything else.
  signal_rank(SIGCONT);
  for (const double end = now_seconds() + 1;
       !handle_.shared->suspended && getppid() == process() && now_seconds() < end;)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void RankMonitor::end_rank() {
  suspend();
  segments_.remove();
  handle_.exit_pipe = Descriptor();
  for (const double end = now_seconds() + 10; alive() && now_seconds() < end;)
    handle_.channel.await(end - now_seconds());
  if (alive()) signal_rank(SIGKILL);
  segments_.remove();
  _exit(static_cast<int>(ExitStatus::unfinished));
}

}  // namespace moebench::watch
