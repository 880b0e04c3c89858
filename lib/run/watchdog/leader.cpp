#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>
#include <set>
#include <thread>

#include "base/clock.hpp"
#include "base/strings.hpp"
#include "run/watchdog/rendezvous.hpp"
#include "run/watchdog/roles.hpp"
#include "run/watchdog/run_saver.hpp"

namespace moebench::watch {
namespace {

class Leader {
 public:
  Leader(RankMonitor& monitor, int ranks, bool other_hosts)
      : monitor_(monitor),
        listener_(ranks, other_hosts),
        states_(unknown_ranks(ranks)),
        saver_(monitor, [this] { keep_alive(); }) {
    // Each follower takes a descriptor.
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    listen_to(listener_.descriptor());
    if (ranks == 1) listener_.close();
    monitor.answer(listener_.contact());
  }

  [[noreturn]] void run() {
    for (double next_round = 0; !cause_;) {
      serve();
      if (monitor_.done()) _exit(0);
      if (!cause_) cause_ = monitor_.cause();
      if (listener_.open() && now_seconds() > started_ + joining_seconds) stop_listening();
      if (cause_ || monitor_.idle_seconds() < monitor_.timeout_seconds() ||
          now_seconds() < next_round)
        continue;
      ask_all(Kind::ask);
      const double left = seconds_left(states_, monitor_.timeout_seconds());
      if (left <= 0 && !cause_) cause_ = Cause{};
      next_round = now_seconds() + std::min(left, monitor_.timeout_seconds());
    }
    end(*cause_);
  }

 private:
  void listen_to(int descriptor) {
    epoll_event event{EPOLLIN, {.fd = descriptor}};
    epoll_ctl(events_.get(), EPOLL_CTL_ADD, descriptor, &event);
  }

  void stop_listening() {
    listener_.close();
    std::vector<int> absent;
    for (const RankState& one : states_) {
      if (one.rank > 0 && !joined_.contains(one.rank)) absent.push_back(one.rank);
    }
    if (absent.empty()) return;
    std::fprintf(stderr,
                 "moebench: warning: the watchdog of rank %s cannot reach rank 0's over TCP, so a "
                 "hang will be explained less well; check the firewall\n",
                 format_ranges(absent).c_str());
  }

  /// Tells --resume that the run is live: by a lock and, where that does not reach, by a pulse.
  void claim_run() {
    run_lock_ = Descriptor(open((monitor_.run() / "raw").c_str(), O_RDONLY | O_CLOEXEC));
    flock(run_lock_.get(), LOCK_SH | LOCK_NB);
    // In a thread of its own, since the file system may hang.
    std::thread([run = monitor_.run()] {
      for (;; std::this_thread::sleep_for(life_interval)) show_life(run);
    }).detach();
  }

  /// Waits a little, and deals with whatever came.
  void serve() {
    monitor_.wait(events_.get());
    if (!monitor_.run().empty() && !std::exchange(claimed_, true)) claim_run();
    std::array<epoll_event, 256> ready{};
    const int count = epoll_wait(events_.get(), ready.data(), ready.size(), 0);
    for (int i = 0; i < count; ++i) {
      if (ready[i].data.fd == listener_.descriptor()) admit();
      const auto entry = followers_.find(ready[i].data.fd);
      if (entry == followers_.end()) continue;
      Follower& follower = entry->second;
      while (auto message = follower.channel.receive()) handle(follower, *message);
      heard_ = now_seconds();
      if (follower.channel.open()) continue;
      // Without its watchdog a rank goes on, unseen.
      RankState& seen = states_[follower.rank];
      if (!halting_ && seen.condition != Condition::done)
        seen = {.rank = seen.rank, .host = seen.host};
      awaited_.erase(follower.rank);
      followers_.erase(entry);
    }
  }

  void admit() {
    for (Follower& follower : listener_.admit()) {
      if (!joined_.insert(follower.rank).second) continue;
      if (halting_) follower.channel.send(Kind::halt);
      // Its state is on its way.
      awaited_.insert(follower.rank);
      heard_ = now_seconds();
      const int descriptor = follower.channel.descriptor();
      listen_to(descriptor);
      followers_[descriptor] = std::move(follower);
    }
    if (!listener_.open() || joined_.size() + 1 == states_.size()) stop_listening();
  }

  void handle(Follower& follower, Message& message) {
    const int rank = follower.rank;
    if (message.kind == Kind::state && message.text.size() == sizeof(RankState)) {
      std::memcpy(&states_[rank], message.text.data(), sizeof(RankState));
      states_[rank].position.subject.back() = 0;
      unanswered_.erase(rank);
      if (!halting_) awaited_.erase(rank);
    } else if (message.kind == Kind::alarm && !cause_) {
      cause_ = {static_cast<Reason>(message.number), rank, message.text};
    } else if (message.kind == Kind::file) {
      saver_.store(rank, {message.number != 0, std::move(message.text)});
    } else if (message.kind == Kind::saved) {
      awaited_.erase(rank);
    } else if (message.kind == Kind::ping) {
      follower.channel.send(Kind::ping);
    }
  }

  void tell_all(Kind kind) {
    for (auto& [descriptor, follower] : followers_) follower.channel.send(kind);
  }

  /// Keeps followers from giving up on a leader that is busy.
  void keep_alive() {
    if (now_seconds() < pinged_ + 1) return;
    pinged_ = now_seconds();
    tell_all(Kind::ping);
  }

  /// Asks every follower, and waits until all have answered or the rest stay silent.
  void ask_all(Kind question) {
    states_[0] = monitor_.rank_state();
    halting_ = question == Kind::halt;
    awaited_.clear();
    for (const auto& [descriptor, follower] : followers_) {
      // One that was silent a moment ago is not waited for twice.
      if (!(halting_ && unanswered_.contains(follower.rank))) awaited_.insert(follower.rank);
    }
    unanswered_.insert(awaited_.begin(), awaited_.end());
    tell_all(question);
    if (halting_) monitor_.suspend();
    for (heard_ = now_seconds(); now_seconds() < heard_ + monitor_.reply_seconds(); serve()) {
      const bool joining = listener_.open() && now_seconds() < started_ + monitor_.reply_seconds();
      if (awaited_.empty() && !joining) break;
      if (halting_) keep_alive();
    }
    for (const auto& [descriptor, follower] : followers_) {
      if (!unanswered_.contains(follower.rank)) continue;
      states_[follower.rank].condition = Condition::silent;
      states_[follower.rank].position_known = false;
    }
  }

  [[noreturn]] void end(const Cause& cause) {
    // Halting wakes and moves ranks, so a hang is explained from the round that found it.
    const std::vector<RankState> hung = states_;
    ask_all(Kind::halt);
    saver_.report(cause, explain(cause, cause.reason == Reason::hang ? hung : states_,
                                 monitor_.timeout_seconds()));
    run_lock_ = Descriptor();
    tell_all(Kind::leave);
    if (!unanswered_.empty() || joined_.size() + 1 < states_.size()) end_slurm_step();
    monitor_.end_rank();
  }

  RankMonitor& monitor_;
  Listener listener_;
  Descriptor events_{epoll_create1(EPOLL_CLOEXEC)};
  Descriptor run_lock_;
  bool claimed_ = false;
  /// By descriptor.
  std::map<int, Follower> followers_;
  std::vector<RankState> states_;
  std::set<int> joined_;
  std::set<int> awaited_;
  std::set<int> unanswered_;
  std::optional<Cause> cause_;
  RunSaver saver_;
  bool halting_ = false;
  double started_ = now_seconds();
  double heard_ = 0;
  double pinged_ = now_seconds();
};

}  // namespace

void lead(RankMonitor& monitor, int ranks, bool other_hosts) {
  Leader(monitor, ranks, other_hosts).run();
}

}  // namespace moebench::watch
